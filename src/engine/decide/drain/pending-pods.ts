/** Picks the Pending pods that are about to take room, so that the rollout does not give it to others. */
import type { Pod } from "../../model/cluster.ts";
import { isNodePod } from "../../model/node-pods.ts";
import { isNodeBound, workloadIdOf } from "../../model/pods.ts";
import type { ReconcilePlan } from "../reconcile-plan.ts";
import type { Snapshot } from "../snapshot.ts";
import type { WorkloadHealth } from "./workload-health.ts";

const MAX_PENDING_CONSIDERED = 1000;
/** The scheduler retries within seconds of a change, so after this long a pod is held by something else. */
export const PENDING_POD_TIMEOUT_MS = 60_000;

export interface PendingPod {
  readonly pod: Pod;
  /** The pod takes the place of one that the rollout has moved. */
  readonly isReplacement: boolean;
}

export interface PendingPodContext {
  readonly snapshot: Snapshot;
  readonly health: WorkloadHealth;
  /** This plan keeps the timers. There is none while every pool is paused. */
  readonly plan: ReconcilePlan | undefined;
  /** Tells whether the pod fits on a staying node, before any room is reserved. */
  readonly fits: (pod: Pod) => boolean;
}

/** Returns the pods in the scheduler's order, so that each decision finds them the same places. */
export function pendingPodsOf({ snapshot, health, plan, fits }: PendingPodContext): PendingPod[] {
  const pending: PendingPod[] = [];
  for (const pod of snapshot.cluster.unscheduled) {
    if (isNodeBound(pod) || isNodePod(snapshot.cluster, pod)) continue;
    const id = workloadIdOf(pod);
    const move = snapshot.expectations.moves.get(id);
    const isReplacement = move !== undefined && health.live(id) <= move.size;
    // A constraint that we cannot check may hold the pod. A replacement still counts if it fails one that we can check.
    if (pod.unschedulable && pod.constraints.unmodelled.length > 0 && (!isReplacement || fits(pod))) continue;
    if (isReplacement || !pod.isGated) pending.push({ pod, isReplacement });
  }
  // A pod that fits and still stays Pending lacks something else, such as its claim or its scheduler.
  const isHeldElsewhere = (pod: Pod): boolean =>
    fits(pod) && plan?.runTimer(`unscheduled ${pod.uid}`, PENDING_POD_TIMEOUT_MS) === true;
  return pending
    .sort((a, b) => Number(b.isReplacement) - Number(a.isReplacement) || byQueueOrder(a.pod, b.pod))
    .slice(0, MAX_PENDING_CONSIDERED)
    .filter(({ pod, isReplacement }) => isReplacement || !isHeldElsewhere(pod))
    .sort((a, b) => byQueueOrder(a.pod, b.pod));
}

const byQueueOrder = (a: Pod, b: Pod): number =>
  b.constraints.priority - a.constraints.priority || a.createdAt - b.createdAt || (a.uid < b.uid ? -1 : 1);
