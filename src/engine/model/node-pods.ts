/** Finds the pods that operators run for one node. They leave their node last, and need no place on another. */
import type { Pod } from "./cluster.ts";
import type { ClusterView } from "./index/cluster-index.ts";
import { isNodeAgent, pinnedNodeOf, servesItsNode } from "./pod-kinds.ts";
import { isRecreated, workloadIdOf } from "./pods.ts";

/**
 * An operator pins such a Deployment beside its other pods, and deletes it when they have left, as Rook does with its
 * crash collector. One that has data or a budget is a daemon that its operator cannot do without.
 */
function isNodeHelper(cluster: ClusterView, pod: Pod): boolean {
  if (pod.owner?.kind !== "Deployment" || !servesItsNode(pod) || pod.hostDirectories.length > 0) return false;
  return cluster.workloads.get(workloadIdOf(pod))?.operatorManaged === true && cluster.budgetsOf(pod).length === 0;
}

export const isNodePod = (cluster: ClusterView, pod: Pod): boolean => isNodeAgent(pod) || isNodeHelper(cluster, pod);

/** Tells whether the pod may be evicted only once some other node has room for it. */
export const needsPlace = (cluster: ClusterView, pod: Pod): boolean =>
  pod.owner?.kind === "Job" ? pinnedNodeOf(pod) === undefined : isExpectedBack(cluster, pod);

/** Tells whether another pod will take this one's place on another node. */
export const isExpectedBack = (cluster: ClusterView, pod: Pod): boolean =>
  isRecreated(pod) && !isNodeHelper(cluster, pod);
