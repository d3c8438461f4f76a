/** Finds the pods that a pod's required affinity ties it to. */
import type { ClusterView } from "../model/index/cluster-index.ts";
import { coversNamespace, type PodQuery } from "../model/index/label-index.ts";
import type { Pod } from "../model/cluster.ts";
import { isRecreated, workloadIdOf } from "../model/pods.ts";

function bothOf(a: PodQuery, b: PodQuery): PodQuery {
  const selector = a.selector && b.selector && [...a.selector, ...b.selector];
  if (a.namespaces === "all") return { selector, namespaces: b.namespaces };
  return { selector, namespaces: a.namespaces.filter((namespace) => coversNamespace(b, namespace)) };
}

/**
 * kube-scheduler counts a pod for an affinity term only if it matches all the terms. See podMatchesAllAffinityTerms in
 * https://github.com/kubernetes/kubernetes/blob/master/pkg/scheduler/framework/plugins/interpodaffinity/filtering.go
 */
export const affinityQueryOf = ({ constraints }: Pod): PodQuery =>
  constraints.affinity.reduce<PodQuery>(bothOf, { namespaces: "all", selector: [] });

/** Lists the pods that satisfy this pod's affinity, wherever they are. */
export function requiredPodsOf(cluster: ClusterView, pod: Pod): Pod[] {
  if (pod.constraints.affinity.length === 0) return [];
  const { namespaces, selector } = affinityQueryOf(pod);
  return cluster.podsMatching(namespaces, selector);
}

/** Tells whether the pods that this one requires need its workload in turn, directly or through others. */
export function isInAffinityCycle(cluster: ClusterView, pod: Pod): boolean {
  const reached = new Map<string, Pod>();
  const visit = (from: Pod): void => {
    for (const other of requiredPodsOf(cluster, from)) reached.set(workloadIdOf(other), other);
  };
  visit(pod);
  // The loop also sees the workloads that it adds to the map.
  for (const other of reached.values()) visit(other);
  return reached.has(workloadIdOf(pod));
}

/** The pod will follow the pods that it requires, so where they have yet to move, its affinity rules out no node. */
export function withoutAffinityToMovingPods(cluster: ClusterView, pod: Pod, leavingNodes: ReadonlySet<string>): Pod {
  const isMoving = (other: Pod): boolean => isRecreated(other) && leavingNodes.has(other.nodeName ?? "");
  return requiredPodsOf(cluster, pod).some(isMoving)
    ? { ...pod, constraints: { ...pod.constraints, affinity: [] } }
    : pod;
}
