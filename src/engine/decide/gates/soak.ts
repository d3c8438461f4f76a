/** Holds the first drained nodes for a while, so that a rollback needs no boot. */
import type { DrainReport } from "../drain/drain.ts";
import { isServerEmpty } from "../scale-down/leaving-nodes.ts";
import { hookKey, ensureHooksPassed } from "../hooks.ts";
import { updateOperation, type PoolContext } from "../pool-context.ts";
import { formatDuration } from "../../../lib/text.ts";
import type { SoakStatus } from "./soak-status.ts";

const CHECK_EVERY_MS = 30_000;

/** Runs the soak hooks at intervals, one round at a time, and at the end. True once that last round has passed. */
function ensureSoakHooksPassed(pool: PoolContext, start: number, end: number): boolean {
  const { plan, operation, spec, snapshot } = pool;
  if (spec.hooks.soak.length === 0 || operation.soaked) return true;
  const everyMs = Math.min(CHECK_EVERY_MS, (end - start) / 2);
  const keyAt = (since: number): string => hookKey(pool, "soak", { since });
  let since = start + Math.floor(Math.max(0, plan.state.joinedAt - start) / everyMs) * everyMs;
  while (since < end && plan.isDone(keyAt(since))) since += everyMs;
  const hasBegun = plan.state.actionsInFlight.has(keyAt(since)) || plan.errorOf(keyAt(since)) !== undefined;
  if (since < end && (snapshot.now < end || hasBegun)) {
    if (plan.waitUntil(since)) ensureHooksPassed(pool, "soak", { since });
  } else if (plan.waitUntil(end) && ensureHooksPassed(pool, "soak", { since: end }))
    updateOperation(pool, () => ({ soaked: true }));
  return false;
}

/** `isQuiet` says that every pod that can move has moved and recovered. */
export function planSoak(pool: PoolContext, report: DrainReport, isQuiet: boolean): SoakStatus {
  const { plan, operation, membership, snapshot } = pool;
  const { soak } = pool.spec.rollout;
  if (soak === 0 || report.healthyPods === undefined || !membership.leaving.some(({ established }) => established))
    return "over";
  if (operation.soakingSince === undefined) {
    if (report.isCanarySoaking) return "due";
    // A soak with no pod on the new nodes shows nothing, so it is kept for the wave that brings some.
    if (report.healthyPods === 0 && !membership.leaving.every((server) => isServerEmpty(pool, server))) return "over";
    if (isQuiet && report.drained.length > 0) updateOperation(pool, () => ({ soakingSince: snapshot.now }));
    return "due";
  }
  const end = operation.soakingSince + soak;
  const isChecked = ensureSoakHooksPassed(pool, operation.soakingSince, end);
  // A workload that has fallen short during the soak either recovers or fails the rollout.
  if (plan.waitUntil(end) && isChecked)
    return report.inFlight > 0 && operation.removed + operation.removals.length === 0 ? "due" : "over";
  plan.wait({
    reason: "Soaking",
    describe: () => `the soak of ${formatDuration(soak)} to end, at ${new Date(end).toISOString().slice(11, 19)} UTC`,
  });
  return "running";
}
