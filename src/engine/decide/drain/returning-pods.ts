/** Handles the pods that come back to a node after their eviction, since no cordon can keep them off it. */
import type { RolloutSettings } from "../../../config/schema/base-pool.ts";
import type { Node, Pod } from "../../model/cluster.ts";
import type { ClusterView } from "../../model/index/cluster-index.ts";
import { isNodePod } from "../../model/node-pods.ts";
import { LEAVING_TAINT, nodeStateOf } from "../../model/node-state.ts";
import { isHealthy, isLive, isRecreated, workloadIdOf } from "../../model/pods.ts";
import { tolerates } from "../../model/selectors.ts";
import { CORDON_TAINT } from "../../model/well-known.ts";
import { defaultMaxUnavailable } from "./budgets.ts";
import { completionWaitOf } from "./completion-waits.ts";
import { surgedSingleton } from "./singleton-surge.ts";

/** Such a pod's replacement may be scheduled on the very node that the pod left. */
export const ignoresCordons = ({ constraints }: Pod): boolean =>
  tolerates(constraints.tolerations, CORDON_TAINT) && constraints.tolerations.some(({ key }) => !key);

/** Not even the leaving taint's effect PreferNoSchedule steers such a pod away from the old nodes. */
export const toleratesEveryTaint = (pod: Pod): boolean =>
  ignoresCordons(pod) && tolerates(pod.constraints.tolerations, { key: LEAVING_TAINT, effect: "PreferNoSchedule" });

/** A pod that is newer than the drain either tolerates the cordon or was bound to the node without the scheduler. */
export function cameDuringDrain({ createdAt }: Pod, node: Node | undefined): boolean {
  const nodeState = node && nodeStateOf(node);
  return (nodeState?.step === "draining" || nodeState?.step === "drained") && createdAt > nodeState.since;
}

export const hasReturned = (cluster: ClusterView, pod: Pod): boolean =>
  cameDuringDrain(pod, cluster.nodes.get(pod.nodeName ?? ""));

/**
 * Tells whether the pod's workload and budget can spare all its replicas on this node. Only the first by name of the
 * nodes that the workload has returned to qualifies, so that two servers never count on each other's replicas.
 */
function canSpareReplicasOn(cluster: ClusterView, pod: Pod, { name }: Node): boolean {
  const id = workloadIdOf(pod);
  const pods = [...(cluster.replicas.get(id)?.pods ?? [])].filter(isLive);
  if (pods.some((other) => hasReturned(cluster, other) && (other.nodeName ?? "") < name)) return false;
  const healthy = pods.filter(isHealthy);
  const lost = healthy.filter(({ nodeName = "" }) => nodeName === name || !cluster.nodes.get(nodeName)?.ready).length;
  const desired = cluster.workloads.get(id)?.replicas ?? pods.length;
  const budgets = cluster.budgetsOf(cluster.pods.get(pod.uid) ?? pod);
  if (budgets.length === 0) return healthy.length - lost >= desired - defaultMaxUnavailable(desired);
  return (
    (desired < 2 || healthy.length > lost) &&
    budgets.every((budget) => !budget.syncError && cluster.healthyUnder(budget) - lost >= budget.required)
  );
}

/** A pod that has come back goes with its server, unless that would cost more than its eviction did. */
export function goesWithServer(cluster: ClusterView, settings: RolloutSettings, pod: Pod, node: Node): boolean {
  if (!cameDuringDrain(pod, node) || !isLive(pod) || completionWaitOf(settings, pod)) return false;
  if (isNodePod(cluster, pod)) return cluster.budgetsOf(cluster.pods.get(pod.uid) ?? pod).length === 0;
  const isStateless = pod.claims.length + pod.hostDirectories.length === 0;
  if (!ignoresCordons(pod) || !isRecreated(pod) || !isStateless) return false;
  return !surgedSingleton(cluster, settings, pod) && canSpareReplicasOn(cluster, pod, node);
}
