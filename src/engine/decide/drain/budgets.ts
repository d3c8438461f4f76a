/** Reads what a disruption budget allows, and whether an operator may change that. */
import type { DisruptionBudget, Pod } from "../../model/cluster.ts";
import type { ClusterView } from "../../model/index/cluster-index.ts";
import { isNodeAgent, pinnedNodeOf } from "../../model/pod-kinds.ts";
import { isHealthy, workloadIdOf } from "../../model/pods.ts";
import { matches } from "../../model/selectors.ts";
import { isControllerLabel } from "../../model/well-known.ts";

/** A workload with no budget may lack this many of its replicas. */
export const defaultMaxUnavailable = (replicas: number): number => Math.max(1, Math.floor(replicas / 4));

/** The budget would allow no eviction even with every pod healthy. */
export const isExhausted = ({ allowed, expected, required, syncError }: DisruptionBudget): boolean =>
  syncError !== undefined || (allowed === 0 && expected <= required);

/** People write such budgets to mean "never evict", so the rollout starts no successor to get around them. */
export const forbidsEviction = ({ maxUnavailable, minAvailable }: DisruptionBudget): boolean =>
  maxUnavailable === 0 || maxUnavailable === "0%" || minAvailable === "100%";

/**
 * Lists the labels that the budget selects the pod by, and that its template does not have. Something has given the pod
 * a role with them, as Patroni does for a primary, and can hand that role on:
 * https://github.com/zalando/postgres-operator/blob/master/pkg/controller/node.go
 */
export function roleLabelsOf(cluster: ClusterView, pod: Pod, { selector = [] }: DisruptionBudget): string[] {
  const template = cluster.workloads.get(workloadIdOf(pod))?.templateLabels;
  const isRole = (key: string): boolean =>
    template !== undefined && Object.hasOwn(pod.labels, key) && pod.labels[key] !== template[key];
  return selector.map(({ key }) => key).filter((key) => isRole(key) && !isControllerLabel(key));
}

/** Lists the labels that give the pod a role under any of its budgets. */
export const allRoleLabelsOf = (cluster: ClusterView, pod: Pod): string[] =>
  cluster.budgetsOf(pod).flatMap((budget) => roleLabelsOf(cluster, pod, budget));

/**
 * A replica with no readiness probe is Ready before its database runs, and gets its role's label only then. See
 * `touch_member` in https://github.com/patroni/patroni/blob/master/patroni/dcs/kubernetes.py
 */
export const isReadyWithoutRole = (pod: Pod, roleLabels: readonly string[]): boolean =>
  isHealthy(pod) && roleLabels.some((key) => !Object.hasOwn(pod.labels, key));

/** An operator may act on a cordon or a refused eviction, and make room by itself. */
export const isOperatorManaged = (cluster: ClusterView, pod: Pod, budget: DisruptionBudget): boolean =>
  budget.operatorManaged ||
  pod.owner?.kind === "Custom" ||
  (!pod.owner && isNodeAgent(pod)) ||
  cluster.workloads.get(workloadIdOf(pod))?.operatorManaged === true ||
  roleLabelsOf(cluster, pod, budget).length > 0;

/** The pod is under a budget that only an operator can open. */
export const awaitsOperator = (cluster: ClusterView, pod: Pod): boolean =>
  cluster.budgetsOf(pod).some((budget) => isExhausted(budget) && isOperatorManaged(cluster, pod, budget));

/** An operator's budget for its replicas does not see that the primary, which has another, is down for a switchover. */
export function coversOneRole(cluster: ClusterView, pod: Pod, budget: DisruptionBudget): boolean {
  if (!isOperatorManaged(cluster, pod, budget)) return false;
  const siblings = cluster.replicas.get(workloadIdOf(pod))?.pods ?? new Set<Pod>();
  return siblings.values().some((other) => !matches(budget.selector, other.labels));
}

export const guardsItsNode = (cluster: ClusterView, pod: Pod): boolean =>
  pinnedNodeOf(pod) !== undefined && pod.claims.length === 0 && awaitsOperator(cluster, pod);

/**
 * The Eviction API checks no budget for a Pending pod. See `canIgnorePDB` in
 * https://github.com/kubernetes/kubernetes/blob/master/pkg/registry/core/pod/storage/eviction.go
 */
export const budgetsFor = (cluster: ClusterView, pod: Pod): DisruptionBudget[] =>
  pod.phase === "Pending" ? [] : cluster.budgetsOf(pod);

/** The pod is its workload's last Ready one, and its budget still lets it go. Without a budget it would wait. */
export function leavesNoneReady(cluster: ClusterView, pod: Pod): boolean {
  const { healthy = 0, live = 0 } = cluster.replicas.get(workloadIdOf(pod)) ?? {};
  return pod.ready && healthy === 1 && live > 1 && cluster.budgetsOf(pod).some(({ allowed }) => allowed > 0);
}
