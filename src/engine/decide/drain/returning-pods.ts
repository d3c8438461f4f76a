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

const passesCordons = ({ wasCreatedBound, constraints }: Pod): boolean =>
  wasCreatedBound || tolerates(constraints.tolerations, CORDON_TAINT);

/** Such a pod tolerates the cordon, was bound without the scheduler, or slipped in just before the cordon took effect. */
export function cameDuringDrain({ createdAt }: Pod, node: Node | undefined): boolean {
  const nodeState = node && nodeStateOf(node);
  return (nodeState?.step === "draining" || nodeState?.step === "drained") && createdAt > nodeState.since;
}

export const hasReturned = (cluster: ClusterView, pod: Pod): boolean =>
  cameDuringDrain(pod, cluster.nodes.get(pod.nodeName ?? ""));

/**
 * Tells whether `required` of these pods would be healthy without this node. Only the first by name of the nodes that
 * they have returned to qualifies, so that two servers never count on each other's pods.
 */
function canDoWithout(cluster: ClusterView, { name }: Node, pods: readonly Pod[], required: number): boolean {
  if (pods.some((pod) => isLive(pod) && hasReturned(cluster, pod) && (pod.nodeName ?? "") < name)) return false;
  const isElsewhere = ({ nodeName = "" }: Pod): boolean =>
    nodeName !== name && cluster.nodes.get(nodeName)?.ready === true;
  return pods.filter((pod) => isHealthy(pod) && isElsewhere(pod)).length >= required;
}

function canWorkloadSpare(cluster: ClusterView, node: Node, pod: Pod, hasBudget: boolean): boolean {
  const id = workloadIdOf(pod);
  const replicas = [...(cluster.replicas.get(id)?.pods ?? [])];
  const desired = cluster.workloads.get(id)?.replicas ?? replicas.length;
  const required = hasBudget ? Math.min(1, desired - 1) : desired - defaultMaxUnavailable(desired);
  return canDoWithout(cluster, node, replicas, required);
}

/** A pod that has come back goes with its server, unless that would cost more than its eviction did. */
export function goesWithServer(cluster: ClusterView, settings: RolloutSettings, pod: Pod, node: Node): boolean {
  if (!cameDuringDrain(pod, node) || !isLive(pod)) return false;
  const isStateless = pod.claims.length + pod.hostDirectories.length === 0;
  const work = completionWaitOf(settings, pod);
  // A Job whose template names the node would put back one stuck pod after another.
  if (work) return isStateless && pod.owner?.kind === "Job" && passesCordons(pod) && work.stall !== undefined;
  // The index knows the budgets only of its own copy of the pod, and this one may come from a fresh read.
  const budgets = cluster.budgetsOf(cluster.pods.get(pod.uid) ?? pod);
  const isWithinBudgets = budgets.every(
    ({ namespace, selector, required, syncError, observed }) =>
      observed &&
      syncError === undefined &&
      canDoWithout(cluster, node, cluster.podsMatching([namespace], selector), required),
  );
  if (isNodePod(cluster, pod)) return isWithinBudgets;
  if (!isWithinBudgets || !ignoresCordons(pod) || !isRecreated(pod) || !isStateless) return false;
  return !surgedSingleton(cluster, settings, pod) && canWorkloadSpare(cluster, node, pod, budgets.length > 0);
}
