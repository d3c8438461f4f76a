import { admit } from "./preflight/preflight.ts";
import { planClosing } from "./finish/closing.ts";
import { awaitsControlPlane } from "./control-plane/ordering.ts";
import { planFailure } from "./finish/failure.ts";
import { passesHooks } from "./hooks.ts";
import { planMoving } from "./rolling-update.ts";
import { Plan } from "./reconcile-plan.ts";
import { amend, type Pool, survey } from "./pool-context.ts";
import { report } from "./progress.ts";
import type { Snapshot } from "./snapshot.ts";
import { obeyAbort } from "./gates/gates.ts";
import { duration } from "../../lib/text.ts";

export interface Decision {
  readonly plans: readonly Plan[];
  readonly easedAt: number | undefined;
}

function planOpening(pool: Pool): void {
  report(pool, "starting");
  if (passesHooks(pool, "preRollout")) amend(pool, () => ({ stage: "moving" }));
}

function checkRunTime({ plan, spec }: Pool): void {
  const { maxRunTime } = spec.rollout;
  if (maxRunTime === undefined || !plan.hasCome(plan.mission.joinedAt + maxRunTime)) return;
  plan.fail(
    `This run has used its rollout.maxRunTime of ${duration(maxRunTime)}. Run "pulumi up" again to go on.`,
    "stop",
  );
}

const isClosing = ({ name, plan, operation }: Pool): boolean =>
  operation.stage === "closing" || plan.writes.get(name)?.operation?.stage === "closing";

/** The next steps of every pool. Pure: the same snapshot gives the same decision. */
export function decide(snapshot: Snapshot): Decision {
  const plans = snapshot.missions.map((mission) => new Plan(snapshot, mission));
  const pools = plans.flatMap((plan) => {
    const journal = snapshot.journals.get(plan.mission.goal.spec.name);
    return plan.mission.admitted && journal?.operation ? [survey(snapshot, plan, journal, journal.operation)] : [];
  });
  // One at a time and before any other step, so that each sees the claims of those before it.
  const newcomers = plans.filter(({ mission }) => !mission.admitted);
  const newcomer = newcomers.find(({ mission }) => mission.goal.spec.controlPlane) ?? newcomers[0];
  if (newcomer) {
    admit(snapshot, newcomer, pools);
    return { plans: [newcomer], easedAt: snapshot.easedAt };
  }
  const moving: Pool[] = [];
  // Until its turn comes, a pool's old nodes are as good a place for pods as any.
  const queued = new Set<Pool>();
  for (const pool of pools) {
    const { failure } = pool.plan.mission;
    if (failure?.operationId === pool.operation.id) planFailure(pool, failure);
    else if (pool.operation.stage === "opening" && awaitsControlPlane(pool)) queued.add(pool);
    else if (pool.operation.stage === "opening") planOpening(pool);
    else if (pool.operation.stage === "closing") planClosing(pool);
    else moving.push(pool);
  }
  for (const pool of queued) report(pool, "waiting");
  const easedAt = planMoving(
    snapshot,
    pools.filter((pool) => !queued.has(pool)),
    moving,
  );
  for (const pool of pools.filter((candidate) => !isClosing(candidate))) {
    obeyAbort(pool);
    checkRunTime(pool);
  }
  return { plans, easedAt };
}
