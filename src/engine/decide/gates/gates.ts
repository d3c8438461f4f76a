/** Applies the controls that people have over a rollout: commands, the approval gate and maintenance windows. */
import { nextWindowOpening } from "../../../config/schema/maintenance-window.ts";
import { waitForControlPlane } from "../control-plane/ordering.ts";
import { ensureHooksPassed } from "../hooks.ts";
import { notify } from "../notifications.ts";
import { updateOperation, type PoolContext } from "../pool-context.ts";
import { isDrainStarted, isUp, type Server } from "../pool-members.ts";
import type { QuotaTracker } from "../scale-up/quota.ts";
import { waitForEarlierZone } from "./zones.ts";

/**
 * A gate says how far a pool may go by itself. At "finishing", drains under way go on and no other starts. At "canary",
 * one node may drain until a pod is healthy on the new nodes, and none is removed. At "held", no pod moves and no
 * server is added or removed.
 */
export type Gate = "free" | "finishing" | "canary" | "held";

const hasCanary = ({ hasNewTemplate, bounds, membership }: PoolContext): boolean =>
  hasNewTemplate && bounds.proven > 0 && membership.leaving.length > 0;

export const awaitsApproval = (pool: PoolContext): boolean =>
  pool.spec.rollout.approval && !pool.operation.approval?.granted && hasCanary(pool);

const awaitsCanaryHooks = (pool: PoolContext): boolean =>
  pool.spec.hooks.canary.length > 0 && pool.operation.canary !== "passed" && hasCanary(pool);

export function handleAbort({ plan, operation }: PoolContext): void {
  if (plan.command?.kind !== "abort" || operation.rollback || operation.stage === "closing") return;
  plan.fail("Aborted", `The rollout was aborted by ${plan.command.by}.`, "rollback");
}

/** Ends the canary step. Only a `resume` that comes after this counts as approval. */
export function finishCanary(pool: PoolContext): void {
  if (awaitsCanaryHooks(pool)) updateOperation(pool, () => ({ canary: "due" }));
  else updateOperation(pool, () => ({ approval: { afterOrder: pool.plan.command?.id ?? "", granted: false } }));
}

function awaitApproval(pool: PoolContext, afterOrder: string): void {
  const { plan, name } = pool;
  if (plan.command?.kind === "resume" && plan.command.id !== afterOrder) {
    plan.inform(`Approved by ${plan.command.by}.`);
    return updateOperation(pool, () => ({ approval: { afterOrder, granted: true } }));
  }
  const request = `Try the new nodes, then run "node-rollout resume ${name}" or "node-rollout abort ${name}".`;
  plan.wait({
    reason: "AwaitingApproval",
    needsAttention: true,
    openEnded: true,
    describe: () => `approval. ${request}`,
  });
  notify(pool, "approvalNeeded", `Pool ${name} waits for approval. ${request}`);
}

/** Returns when the next drain may begin. A rollback waits for no window, and nor does the repair of a node that is down. */
function nextDrainAt({ spec, operation, membership, snapshot, forced }: PoolContext): number {
  const needsNoWindow = (server: Server): boolean =>
    isDrainStarted(server) || (!isUp(server) && operation.repairing?.includes(server.member.id) === true);
  const ignoresWindows = operation.rollback !== undefined || forced || membership.leaving.every(needsNoWindow);
  return ignoresWindows ? snapshot.now : nextWindowOpening(spec.rollout.windows, snapshot.now);
}

export function waitForWindow(pool: PoolContext): boolean {
  const opening = nextDrainAt(pool);
  if (pool.plan.waitUntil(opening)) return false;
  const describe = (): string => `the next maintenance window, at ${new Date(opening).toISOString().slice(0, 16)}Z`;
  pool.plan.wait({ reason: "OutsideMaintenanceWindow", openEnded: true, until: opening, describe });
  return true;
}

/** No drain is under way, and every node that the rollout removed has its replacement. */
function needsNoNewNodes({ membership: { leaving }, operation, bounds }: PoolContext): boolean {
  const hasTakenNone = !operation.target?.inPlace && operation.removed + operation.removals.length === 0;
  return (
    leaving.length > 0 &&
    !leaving.some(isDrainStarted) &&
    (hasTakenNone || leaving.length + bounds.proven >= bounds.size)
  );
}

/** New nodes stay cordoned during a wait, or a pod that somebody deploys could be scheduled on an untried image. */
export function mayUncordonNewNodes(pool: PoolContext): boolean {
  const isWaiting = pool.plan.command?.kind === "pause" || nextDrainAt(pool) > pool.snapshot.now;
  return !isWaiting || !needsNoNewNodes(pool);
}

/**
 * Returns true once servers may boot. They start ahead of a window by twice the time that they last took, up to
 * `bootTimeout`: servers that took 4 minutes to pass their checks start 8 minutes early.
 */
export function checkBootWindow(pool: PoolContext): boolean {
  const { bootMs = Infinity, proofMs = 0 } = pool.journal.timings ?? {};
  const leadMs = Math.min(pool.spec.rollout.bootTimeout, 2 * (bootMs + proofMs));
  return pool.plan.waitUntil(nextDrainAt(pool) - leadMs) || !needsNoNewNodes(pool);
}

export function evaluateGate(pool: PoolContext, moving: readonly PoolContext[], quota: QuotaTracker): Gate {
  const { plan, name, operation } = pool;
  const { command } = plan;
  if (command?.kind === "pause") {
    plan.wait({
      reason: "Paused",
      needsAttention: true,
      openEnded: true,
      describe: () => `"node-rollout resume ${name}", as ${command.by} has paused the rollout`,
    });
    notify(pool, "paused", `The rollout of pool ${name} was paused by ${command.by}.`, command.id);
    return "held";
  }
  if (awaitsCanaryHooks(pool) && operation.canary === "due") {
    if (ensureHooksPassed(pool, "canary")) updateOperation(pool, () => ({ canary: "passed" }));
    return "held";
  }
  if (awaitsApproval(pool) && operation.approval) {
    awaitApproval(pool, operation.approval.afterOrder);
    return "held";
  }
  const isOutside = waitForWindow(pool) || waitForControlPlane(pool) || waitForEarlierZone(pool, moving, quota);
  if ((awaitsApproval(pool) || awaitsCanaryHooks(pool)) && (!isOutside || pool.membership.leaving.some(isDrainStarted)))
    return "canary";
  return isOutside ? "finishing" : "free";
}
