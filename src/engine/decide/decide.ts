import { runPreflight } from "./preflight/preflight.ts";
import { planClosing } from "./finish/closing.ts";
import { waitForControlPlane } from "./control-plane/ordering.ts";
import { planFailure } from "./finish/failure.ts";
import { updateOpenRecord } from "./history/open-record.ts";
import { ensureHooksPassed } from "./hooks.ts";
import { planRollingUpdate } from "./rolling-update.ts";
import { ReconcilePlan } from "./reconcile-plan.ts";
import { updateOperation, type PoolContext, buildPoolContext } from "./pool-context.ts";
import { setProgress } from "./progress.ts";
import type { Snapshot } from "./snapshot.ts";
import { handleAbort } from "./gates/gates.ts";
import { holdToReturnAt, returnHeld } from "./gates/holds.ts";
import { formatDuration } from "../../lib/text.ts";

export interface Decision {
  readonly plans: readonly ReconcilePlan[];
  readonly taintsRelaxedAtCount: number | undefined;
}

function planOpening(pool: PoolContext): void {
  setProgress(pool, "starting");
  if (ensureHooksPassed(pool, "preRollout")) updateOperation(pool, () => ({ stage: "moving" }));
}

function planQueued(pool: PoolContext): void {
  setProgress(pool, "waiting");
  const hold = pool.plan.command?.kind === "abort" ? undefined : holdToReturnAt(pool);
  if (hold) returnHeld(pool, pool.journal, hold);
}

function checkRunTime({ plan, spec }: PoolContext): void {
  const { maxRunTime } = spec.rollout;
  if (maxRunTime === undefined || !plan.waitUntil(plan.state.joinedAt + maxRunTime)) return;
  plan.fail("Interrupted", `This run has used its rollout.maxRunTime of ${formatDuration(maxRunTime)}.`, "stop");
}

const isClosing = ({ name, plan, operation }: PoolContext): boolean =>
  operation.stage === "closing" || plan.journalWrites.get(name)?.operation?.stage === "closing";

/** Plans the next steps of every pool. The same snapshot always gives the same decision. */
export function decide(snapshot: Snapshot): Decision {
  const plans = snapshot.rollouts.map((rollout) => new ReconcilePlan(snapshot, rollout));
  const pools = plans.flatMap((plan) => {
    const journal = snapshot.journals.get(plan.state.goal.spec.name);
    return plan.state.preflightPassed && journal?.operation
      ? [buildPoolContext(snapshot, plan, journal, journal.operation)]
      : [];
  });
  // Preflights run one at a time and before any other step, so that each sees what the earlier pools have claimed.
  const awaitingPreflight = plans.filter(({ state }) => !state.preflightPassed);
  const nextForPreflight = awaitingPreflight.find(({ state }) => state.goal.spec.controlPlane) ?? awaitingPreflight[0];
  if (nextForPreflight) {
    runPreflight(snapshot, nextForPreflight, pools);
    return { plans: [nextForPreflight], taintsRelaxedAtCount: snapshot.taintsRelaxedAtCount };
  }
  const moving: PoolContext[] = [];
  // Until a queued pool's turn comes, pods may be scheduled on its old nodes like on any others.
  const queued = new Set<PoolContext>();
  for (const pool of pools) {
    const { failure } = pool.plan.state;
    if (failure?.operationId === pool.operation.id) planFailure(pool, failure);
    else if (pool.operation.stage === "opening" && waitForControlPlane(pool)) queued.add(pool);
    else if (pool.operation.stage === "opening") planOpening(pool);
    else if (pool.operation.stage === "closing") planClosing(pool);
    else moving.push(pool);
  }
  for (const pool of queued) planQueued(pool);
  const taintsRelaxedAtCount = planRollingUpdate(
    snapshot,
    pools.filter((pool) => !queued.has(pool)),
    moving,
  );
  for (const pool of pools.filter((candidate) => !isClosing(candidate))) {
    handleAbort(pool);
    checkRunTime(pool);
  }
  for (const pool of pools) updateOpenRecord(pool);
  return { plans, taintsRelaxedAtCount };
}
