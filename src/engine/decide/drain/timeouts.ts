/** Says what each drain waits for, and ends those that wait too long. */
import type { Reason } from "../../../lib/reasons.ts";
import { DRAIN_ANNOTATIONS } from "../../model/cluster.ts";
import { podId } from "../../model/pods.ts";
import { dataUsedBy, localDataOf } from "../scale-down/local-data.ts";
import type { PoolContext } from "../pool-context.ts";
import { formatDuration, formatList } from "../../../lib/text.ts";
import type { NodeDrain } from "./eviction-backlog.ts";
import { deletePod } from "./evictions.ts";
import { BLOCKER_REASONS, describeBlocker, needsAttention } from "./eviction-blockers.ts";
import { completionWaitOf } from "./completion-waits.ts";
import { volumesToDetach } from "./drain-rules.ts";

const TIMEOUT_GRACE_MS = 60_000;

function awaitPodCompletion({ pool: { plan, spec }, server, awaitedPod }: NodeDrain): void {
  if (!awaitedPod) return;
  const { workTimeout } = spec.rollout;
  const describe = (): string =>
    `pod ${podId(awaitedPod.pod)} on node ${server.node.name} to finish, as ${awaitedPod.work.reason}`;
  plan.wait({ reason: "WaitingForPodCompletion", openEnded: true, describe });
  if (!plan.waitUntil((server.nodeState?.since ?? 0) + workTimeout)) return;
  const annotate = ` If it is not meant to end, annotate it with ${DRAIN_ANNOTATIONS.safeToEvict}: "true".`;
  const advice = `End the pod, or raise rollout.workTimeout.${awaitedPod.work.isInferred ? annotate : ""}`;
  plan.fail("WaitingForPodCompletion", `Waited ${formatDuration(workTimeout)} for ${describe()}. ${advice}`, "stop");
}

interface DrainWait {
  readonly reason: Reason;
  readonly needsAttention: boolean;
  readonly describe: () => string;
}

function waitsOf({ pool, server, blocked, pods, awaitedPod }: NodeDrain): DrainWait[] {
  // A pod that only comes after an unfinished Job falls under that Job's timeout.
  if (blocked && (!awaitedPod || blocked.blocker.kind !== "last")) {
    return [
      {
        reason: BLOCKER_REASONS[blocked.blocker.kind],
        needsAttention: needsAttention(blocked.blocker),
        describe: () => describeBlocker(blocked.pod, blocked.blocker),
      },
    ];
  }
  const volumes = pods.length === 0 ? volumesToDetach(pool.snapshot.cluster, server) : [];
  if (volumes.length === 0) return [];
  const describe = (): string =>
    `node ${server.node.name}: ${formatList(volumes)} still attached. The CSI driver detaches them.`;
  return [{ reason: "VolumesAttached", needsAttention: false, describe }];
}

function forceDeletePods(pool: PoolContext, drains: readonly NodeDrain[]): boolean {
  const pods = drains
    .flatMap((drain) => drain.pods.filter((pod) => !drain.awaitedPod || !completionWaitOf(pool.spec.rollout, pod)))
    .filter((pod) => pod.deletionDeadline === undefined && !dataUsedBy(pool, pod, localDataOf(pool).kept));
  for (const pod of pods) deletePod(pool, pod);
  if (pods.length > 0)
    pool.plan.warn(
      "WorkloadDisruption",
      `Deleting ${formatList(pods.map(podId))}, as rollout.onDrainTimeout is force.`,
    );
  return pods.length > 0;
}

export interface DrainTimerState {
  /** The drain waits for a boot, a removal or a soak, so its own timeout does not run. */
  readonly isPaused: boolean;
  /**
   * A moved workload lacks pods. That delays the timeout without resetting it, or a flapping pod would stall the run.
   */
  readonly isRecovering: boolean;
}

/** The timeout restarts at each eviction, so a blocked pod ends the run only after all others have moved. */
export function awaitDrains(
  pool: PoolContext,
  drains: readonly NodeDrain[],
  { isPaused, isRecovering }: DrainTimerState,
): void {
  const { plan, spec } = pool;
  for (const drain of drains) awaitPodCompletion(drain);
  const waits = drains.flatMap(waitsOf);
  const worst = waits.find(({ needsAttention }) => needsAttention) ?? waits[0];
  if (!worst) return;
  const limitMs = spec.rollout.drainTimeout;
  const lastMoveAt = Math.max(plan.state.lastMoveAt, pool.snapshot.expectations.lastOperatorMoveAt);
  const isTimedOut = plan.wait({
    ...worst,
    ...(!isPaused && { key: "drain", limitMs, notBefore: lastMoveAt }),
  });
  for (const wait of waits) if (wait !== worst) plan.wait(wait);
  if (!isTimedOut || isRecovering || plan.actions.length + plan.state.actionsInFlight.size > 0) return;
  // After a slow recovery, the next eviction may be only an instant away.
  if (!worst.needsAttention && !plan.runTimer("drain grace period", Math.min(limitMs, TIMEOUT_GRACE_MS))) return;
  if (spec.rollout.onDrainTimeout === "force" && forceDeletePods(pool, drains)) return;
  plan.fail(
    worst.reason,
    `The drain made no progress for ${formatDuration(limitMs)}. It is held by ${worst.describe()}`,
    "stop",
  );
}
