/**
 * Some workloads ask for more pods than the cluster holds, and fill whatever room a new node brings. Their pods give
 * way to others, and the rollout does not wait for those that find no room.
 */
import type { Operation } from "../../journal.ts";
import type { ClusterView, WorkloadPods } from "../../model/index/cluster-index.ts";
import type { Pod, SchedulingConstraints } from "../../model/cluster.ts";
import { isLive, isNodeBound, isRecreated, workloadIdOf } from "../../model/pods.ts";
import { getOrCompute } from "../../../lib/memo.ts";
import type { Snapshot } from "../snapshot.ts";

/** Any ordinary pod may preempt this one at any time, and no budget asks for more. */
export const isFiller = (cluster: ClusterView, pod: Pod): boolean =>
  pod.constraints.priority < 0 && !isNodeBound(pod) && cluster.budgetsOf(pod).length === 0;

export const fillersOf = (cluster: ClusterView): Pod[] =>
  [...cluster.withNegativePriority].filter((pod) => isFiller(cluster, pod));

/** Counts, by workload, the pods for which the scheduler has found no node. */
export function unschedulableCounts(cluster: ClusterView): Record<string, number> {
  const pods = cluster.unscheduled.values().filter((pod) => pod.unschedulable && isRecreated(pod));
  return Object.fromEntries([...Map.groupBy(pods, workloadIdOf)].map(([id, { length }]) => [id, length]));
}

/**
 * A workload must keep as many pods as were healthy when the operation began. So the Pending surge pod of a stuck deploy
 * excuses none, and neither do the pods that a scale-down has since removed.
 */
function excusedBy({ unschedulable, degraded }: Operation, cluster: ClusterView, workloadId: string): number {
  const [pending, healthy] = [unschedulable?.[workloadId], degraded[workloadId]];
  if (pending === undefined || healthy === undefined) return 0;
  const wanted = cluster.workloads.get(workloadId)?.replicas ?? cluster.replicas.get(workloadId)?.live ?? 0;
  return Math.min(pending, wanted - healthy);
}

/** Returns how many of a workload's pods may be left with no node: as many as before the rollout, or all fillers. */
export function allowedUnschedulable({ cluster, journals }: Snapshot, workloadId: string): number {
  const [pod] = cluster.withNegativePriority.size > 0 ? (cluster.replicas.get(workloadId)?.pods ?? []) : [];
  if (pod && isFiller(cluster, pod)) return Infinity;
  let allowed = 0;
  for (const { operation } of journals.values())
    if (operation) allowed = Math.max(allowed, excusedBy(operation, cluster, workloadId));
  return allowed;
}

const isUnprotected = (cluster: ClusterView, pod: Pod): boolean =>
  !isNodeBound(pod) && cluster.budgetsOf(pod).length === 0;

/**
 * Lists the pods whose preemption breaks no promise: fillers, and what a workload has gained since the rollout began.
 *
 * The scheduler picks the victims. It spares those whose budgets would break, and then takes the lowest priority. So a
 * gain counts only if every other pod with no budget has a higher priority. See pickOneNodeForPreemption in
 * https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/scheduler/framework/preemption/preemption.go
 */
export function preemptiblePods(
  { cluster, journals }: Snapshot,
  isStaying: (nodeName: string) => boolean,
  sparePodsOf: (workloadId: string) => number,
): Set<Pod> {
  const preemptible = new Set(fillersOf(cluster));
  const ids = new Set(journals.values().flatMap(({ operation }) => Object.keys(operation?.unschedulable ?? {})));
  const gainers = new Set([...ids].filter((id) => sparePodsOf(id) > 0).flatMap((id) => cluster.replicas.get(id) ?? []));
  const lowestOfOthers = gainers.size > 0 ? lowestUnprotectedPriority(cluster, gainers) : 0;
  for (const { id, pods } of gainers) {
    const low = [...pods].filter((pod) => isUnprotected(cluster, pod) && pod.constraints.priority < lowestOfOthers);
    const running = low.filter((pod) => isLive(pod) && pod.nodeName !== undefined && isStaying(pod.nodeName));
    // One pod's victims have to share a node.
    running.sort((a, b) => (a.nodeName ?? "").localeCompare(b.nodeName ?? ""));
    for (const pod of running.slice(0, sparePodsOf(id))) preemptible.add(pod);
    for (const pod of low) if (!isLive(pod) || pod.nodeName === undefined) preemptible.add(pod);
  }
  return preemptible;
}

function lowestUnprotectedPriority(cluster: ClusterView, except: ReadonlySet<WorkloadPods>): number {
  let lowest = Infinity;
  for (const replicas of cluster.replicas.values()) {
    const [pod] = replicas.pods;
    if (pod && !except.has(replicas) && isUnprotected(cluster, pod) && !isFiller(cluster, pod))
      lowest = Math.min(lowest, pod.constraints.priority);
  }
  return lowest;
}

const constraintsWithoutRoom = new WeakMap<SchedulingConstraints, SchedulingConstraints>();

/** If this stand-in fits and the pod does not, then only other pods are in its way. */
export const needingNoRoom = (pod: Pod): Pod => ({
  ...pod,
  constraints: getOrCompute(constraintsWithoutRoom, pod.constraints, () => ({
    ...pod.constraints,
    requests: {},
    hostPorts: [],
    affinity: [],
    antiAffinity: [],
    spread: [],
  })),
});
