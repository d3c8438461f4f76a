/** Checks the pods that have to move together, because they share a volume that only one node can mount. */
import type { Node, Pod } from "../../model/cluster.ts";
import type { ClusterView } from "../../model/index/cluster-index.ts";
import { isExpectedBack } from "../../model/node-pods.ts";
import { isLive, podId } from "../../model/pods.ts";
import { HOSTNAME_LABEL } from "../../model/well-known.ts";
import { passesNodeFilters } from "../../scheduling/node-filters.ts";
import { requiredPodsOf } from "../../scheduling/pod-affinity.ts";
import { formatList } from "../../../lib/text.ts";
import { budgetsFor, isOperatorManaged } from "../drain/budgets.ts";
import { podsSharingVolumes } from "../drain/shared-volumes.ts";
import type { PoolContext } from "../pool-context.ts";
import { nodesAfterRollout } from "./capacity-checks.ts";
import type { PodFindings } from "./pod-findings.ts";

/** Lists the pod and those that its affinity keeps on the same host. A choice of hosts keeps it on none of them. */
function hostSharersOf(cluster: ClusterView, pod: Pod): Set<Pod> {
  const isPerHost = pod.constraints.affinity.some(({ topologyKey }) => topologyKey === HOSTNAME_LABEL);
  const required = isPerHost ? requiredPodsOf(cluster, pod).filter(isLive) : [];
  return new Set([pod, ...(required.every(({ nodeName }) => nodeName === pod.nodeName) ? required : [])]);
}

/** The scheduler pays no heed to where a ReadWriteOnce volume is attached. */
function mayBeSeparated(cluster: ClusterView, pods: readonly Pod[], nodes: readonly Node[]): boolean {
  let tiedSets: Set<Pod>[] = [];
  for (const tied of pods.map((pod) => hostSharersOf(cluster, pod))) {
    const overlapping = tiedSets.filter((other) => !other.isDisjointFrom(tied));
    tiedSets = [
      ...tiedSets.filter((other) => other.isDisjointFrom(tied)),
      overlapping.reduce((all, other) => all.union(other), tied),
    ];
  }
  const mayTakeOneSet = (node: Node): boolean =>
    tiedSets.some((tied) =>
      tied.values().every((pod) => passesNodeFilters(pod.constraints, cluster.volumesOf(pod), node)),
    );
  return tiedSets.length > 1 && nodes.filter(mayTakeOneSet).length > 1;
}

function checkBudget(cluster: ClusterView, pod: Pod, pods: readonly Pod[], findings: PodFindings): void {
  const [budget] = budgetsFor(cluster, pod);
  if (!budget?.observed || isOperatorManaged(cluster, pod, budget)) return;
  const covered = pods.filter((other) => other.ready && budgetsFor(cluster, other).includes(budget));
  if (covered.length < 2 || budget.expected - budget.required >= covered.length) return;
  const text = (): string =>
    `${formatList(covered.map(podId))} share a ReadWriteOnce volume, so they have to move together, and ` +
    `PodDisruptionBudget ${budget.id} does not allow that. Relax the budget, or use a ReadWriteMany volume.`;
  findings.refuse(pod, "BlockedByPDB", "", text);
}

export function checkSharedVolumes(
  pool: PoolContext,
  others: readonly PoolContext[],
  pods: readonly Pod[],
  findings: PodFindings,
): void {
  const { cluster } = pool.snapshot;
  const lasting = pods.filter((pod) => isExpectedBack(cluster, pod));
  let nodes: readonly Node[] | undefined;
  for (const [pod, together] of podsSharingVolumes(cluster, lasting)) {
    nodes ??= nodesAfterRollout([pool, ...others]).candidates;
    if (pod === together[0] && mayBeSeparated(cluster, together, nodes)) {
      const text = (): string =>
        `${formatList(together.map(podId))} share a ReadWriteOnce volume, and nothing keeps them on one node. Give ` +
        `them a required pod affinity over ${HOSTNAME_LABEL}, or use a ReadWriteMany volume.`;
      findings.refuse(pod, "PodUnschedulable", "", text);
    }
    checkBudget(cluster, pod, together, findings);
    const warning = "These share a ReadWriteOnce volume, so their pods move together and are down meanwhile";
    findings.warn(pod, "WorkloadDisruption", warning);
  }
}
