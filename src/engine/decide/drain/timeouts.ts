/** Says what each drain waits for, and ends those that wait too long. */
import { podId } from "../../model/pods.ts";
import { dataUsedBy, localDataOf } from "../scale-down/local-data.ts";
import type { Pool } from "../pool-context.ts";
import { duration, listed } from "../../../lib/text.ts";
import type { Drain } from "./eviction-backlog.ts";
import { deletePod } from "./evictions.ts";
import { describeHold, isPressing } from "./eviction-blockers.ts";
import { volumesToDetach, workOf } from "./drain-rules.ts";

const VERDICT_GRACE_MS = 60_000;
const RESUME = 'Then run "pulumi up" to go on.';

function awaitWork({ pool: { plan, spec }, server, working }: Drain): void {
  if (!working) return;
  const { workTimeout } = spec.rollout;
  const describe = (): string =>
    `pod ${podId(working.pod)} on node ${server.node.name} to finish, as ${working.work.why}`;
  plan.wait({ openEnded: true, describe });
  if (!plan.hasCome((server.mark?.since ?? 0) + workTimeout)) return;
  const advice = "End the pod, raise rollout.workTimeout, or set rollout.onWorkTimeout: evict.";
  plan.fail(`Waited ${duration(workTimeout)} for ${describe()}. ${advice} ${RESUME}`, "stop");
}

interface Obstacle {
  readonly pressing: boolean;
  readonly describe: () => string;
}

function obstacleOf({ pool, server: { node }, held, pods, working }: Drain): Obstacle[] {
  // What merely comes after somebody's work shares that work's clock.
  if (held && (!working || held.hold.kind !== "last")) {
    return [{ pressing: isPressing(held.hold), describe: () => describeHold(held.pod, held.hold) }];
  }
  const volumes = pods.length === 0 ? volumesToDetach(pool.snapshot.cluster, node) : [];
  if (volumes.length === 0) return [];
  const describe = (): string => `node ${node.name}: ${listed(volumes)} still attached. The CSI driver detaches them.`;
  return [{ pressing: false, describe }];
}

function force(pool: Pool, drains: readonly Drain[]): boolean {
  const pods = drains
    .flatMap((drain) => drain.pods.filter((pod) => !drain.working || !workOf(pool.spec.rollout, pod)))
    .filter((pod) => pod.deletionDeadline === undefined && !dataUsedBy(pool, pod, localDataOf(pool).kept));
  for (const pod of pods) deletePod(pool, pod);
  if (pods.length > 0) pool.plan.warn(`Deleting ${listed(pods.map(podId))}, as rollout.onDrainTimeout is force.`);
  return pods.length > 0;
}

export interface OtherClocks {
  /** The drain waits for a boot, a removal or a soak, so its own clock stands at zero. */
  readonly isPaused: boolean;
  /** A moved workload is short. That only puts off the verdict, or a flapping pod would do so for ever. */
  readonly isRecovering: boolean;
}

/** The clock starts again at each eviction, so a blocked pod ends the run only after all others have moved. */
export function awaitDrains(pool: Pool, drains: readonly Drain[], { isPaused, isRecovering }: OtherClocks): void {
  const { plan, spec } = pool;
  for (const drain of drains) awaitWork(drain);
  const obstacles = drains.flatMap(obstacleOf);
  const worst = obstacles.find(({ pressing }) => pressing) ?? obstacles[0];
  if (!worst) return;
  const limitMs = spec.rollout.drainTimeout;
  const isOver = plan.wait({
    ...worst,
    ...(!isPaused && { key: "drain", limitMs, notBefore: plan.mission.lastMoveAt }),
  });
  for (const obstacle of obstacles) if (obstacle !== worst) plan.wait(obstacle);
  if (!isOver || isRecovering || plan.actions.length + plan.mission.busy.size > 0) return;
  // After a slow recovery, the next eviction may be only an instant away.
  if (!worst.pressing && !plan.elapses("drain verdict", Math.min(limitMs, VERDICT_GRACE_MS))) return;
  if (spec.rollout.onDrainTimeout === "force" && force(pool, drains)) return;
  plan.fail(`The drain made no progress for ${duration(limitMs)}. It is held by ${worst.describe()} ${RESUME}`, "stop");
}
