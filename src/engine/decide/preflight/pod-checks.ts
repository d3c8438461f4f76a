/** Finds the pods that no drain could ever move, and warns of those that it might not. */
import { type DisruptionBudget, DRAIN_ANNOTATIONS, type Pod } from "../../model/cluster.ts";
import { workloadIdOf } from "../../model/pods.ts";
import { isNodePod } from "../../model/node-pods.ts";
import { runsOnce } from "../../model/pod-kinds.ts";
import { budgetsFor, forbidsEviction, guardsItsNode, isOperatorManaged, leavesNoneReady } from "../drain/budgets.ts";
import { completionWaitOf } from "../drain/completion-waits.ts";
import { describeOverlappingBudgets, describeExhaustedBudget, OWNERLESS_MESSAGE } from "../drain/eviction-blockers.ts";
import { surgeableSingleton, surgedSingleton } from "../drain/singleton-surge.ts";
import { mayEvictOwnerless } from "../drain/pod-settings.ts";
import { toleratesEveryTaint } from "../drain/returning-pods.ts";
import type { PoolContext } from "../pool-context.ts";
import type { PodFindings } from "./pod-findings.ts";

const isSurged = ({ spec, snapshot }: PoolContext, pod: Pod): boolean =>
  surgedSingleton(snapshot.cluster, spec.rollout, pod) !== undefined;

/**
 * Returns true if the budget would allow no eviction even with every pod healthy. A successor that starts first counts
 * as one more pod: a budget that requires 1 of 1 then sees 2, and lets one go.
 */
function neverAllowsDisruption(pool: PoolContext, pod: Pod, budget: DisruptionBudget): boolean {
  const extra = isSurged(pool, pod) && !forbidsEviction(budget) ? 1 : 0;
  return budget.allowed === 0 && budget.expected + extra <= budget.required;
}

/** A pod that is still starting does not count as stuck, because it will become Ready by itself. */
function isStuckUnready({ snapshot, spec }: PoolContext, pod: Pod, budget: DisruptionBudget): boolean {
  const allowsUnhealthyEviction =
    budget.alwaysAllowsUnhealthy || (budget.required > 0 && budget.healthy >= budget.required);
  const isStarting = pod.restarts === 0 && snapshot.now - pod.createdAt < spec.rollout.readyTimeout;
  return !pod.ready && !allowsUnhealthyEviction && budget.allowed === 0 && (!isStarting || budget.healthy === 0);
}

/** An operator that replaces one budget with others has both for a moment. */
function checkOverlap(pod: Pod, budgets: readonly DisruptionBudget[], findings: PodFindings): void {
  if (budgets.every(({ operatorManaged }) => operatorManaged))
    findings.warn(pod, "BlockedByPDB", "These have two budgets, so the drain waits for their operators to drop one");
  else findings.refuse(pod, "BlockedByPDB", "", () => describeOverlappingBudgets(budgets));
}

function isHeldByBudget(pool: PoolContext, pod: Pod, budget: DisruptionBudget): boolean {
  if (budget.syncError !== undefined) return pod.ready || !budget.alwaysAllowsUnhealthy;
  return budget.observed && (pod.ready ? neverAllowsDisruption : isStuckUnready)(pool, pod, budget);
}

/** No operator mends a budget that a person wrote to allow evictions, and whose sync fails. */
const mayBeOpenedByOperator = ({ snapshot }: PoolContext, pod: Pod, budget: DisruptionBudget): boolean =>
  isOperatorManaged(snapshot.cluster, pod, budget) &&
  (budget.syncError === undefined || budget.operatorManaged || forbidsEviction(budget));

function checkBudget(pool: PoolContext, pod: Pod, findings: PodFindings): void {
  const budgets = budgetsFor(pool.snapshot.cluster, pod);
  const [budget] = budgets;
  if (budgets.length > 1) return checkOverlap(pod, budgets, findings);
  if (!budget || !isHeldByBudget(pool, pod, budget)) return;
  if (mayBeOpenedByOperator(pool, pod, budget)) {
    findings.warn(
      pod,
      "BlockedByPDB",
      "These have a budget that allows no eviction, so the drain relies on their operators",
    );
  } else if (runsOnce(pod) || pool.spec.rollout.onDrainTimeout === "force") {
    findings.warn(pod, "BlockedByPDB", "These have a budget that allows no eviction, and will hold up their nodes");
  } else {
    const wouldSurge = pod.ready && !forbidsEviction(budget) && surgeableSingleton(pool.snapshot.cluster, pod);
    const hint = wouldSurge ? " With rollout.surgeSingletons, its successor would start first." : "";
    findings.refuse(pod, "BlockedByPDB", "", () => describeExhaustedBudget(pod, budget) + hint);
  }
}

function warnOfLosses(pool: PoolContext, pod: Pod, findings: PodFindings): void {
  const { safeToEvict, safeVolumes } = DRAIN_ANNOTATIONS;
  const safe = pod.annotations[safeVolumes]?.split(",").map((name) => name.trim());
  if (pod.annotations[safeToEvict] !== "true" && pod.emptyDirs.some((name) => !safe?.includes(name))) {
    findings.warn(pod, "LocalData", "These lose what they keep in emptyDir volumes");
  }
  if (isSurged(pool, pod)) return;
  if (leavesNoneReady(pool.snapshot.cluster, pod)) {
    findings.warn(
      pod,
      "WorkloadDisruption",
      "These have one Ready pod, and will be down while it moves, as their budgets allow that",
    );
  }
  if (pool.snapshot.cluster.workloads.get(workloadIdOf(pod))?.replicas !== 1) return;
  const cause = surgeableSingleton(pool.snapshot.cluster, pod)
    ? "rollout.surgeSingletons is false"
    : "they cannot run twice";
  findings.warn(pod, "WorkloadDisruption", `These have one replica, and will be down while it moves, as ${cause}`);
}

function checkNodePod(pool: PoolContext, pod: Pod, findings: PodFindings): void {
  const { cluster } = pool.snapshot;
  if (!guardsItsNode(cluster, pod) || cluster.budgetsOf(pod).some(({ syncError }) => syncError !== undefined)) {
    findings.warn(pod, "PodPinnedToOldNodes", "These belong to their nodes, so they leave last and are not moved");
    return checkBudget(pool, pod, findings);
  }
  const pace = pool.spec.rollout.maxDraining === undefined ? ", so those nodes drain one at a time" : "";
  findings.warn(pod, "BlockedByPDB", `These hold their nodes until an operator drops their budgets${pace}`);
}

export function checkPod(pool: PoolContext, pod: Pod, findings: PodFindings): void {
  const { rollout } = pool.spec;
  const { cluster } = pool.snapshot;
  const work = completionWaitOf(rollout, pod);
  if (isNodePod(cluster, pod) ? !work : work?.isInferred && guardsItsNode(cluster, pod))
    return checkNodePod(pool, pod, findings);
  if (work && work.until === undefined) {
    return findings.warn(
      pod,
      "WaitingForPodCompletion",
      "These are left to finish, for up to rollout.workTimeout, before their nodes go",
    );
  }
  if (work?.stall !== undefined)
    findings.warn(pod, "WaitingForPodCompletion", `These do no work (${work.stall}), and are evicted if that lasts`);
  if (!pod.owner && !mayEvictOwnerless(rollout, pod))
    return findings.refuse(pod, "UnmanagedPod", "rollout.evictOwnerless", () => OWNERLESS_MESSAGE);
  checkBudget(pool, pod, findings);
  warnOfLosses(pool, pod, findings);
  if (toleratesEveryTaint(pod))
    findings.warn(
      pod,
      "PodPinnedToOldNodes",
      "These tolerate every taint, so they may be scheduled on old nodes again, and then go with their servers if they can be spared",
    );
  for (const constraint of pod.constraints.unmodelled) {
    findings.warn(pod, "PodUnschedulable", `Whether these can be scheduled is not checked against their ${constraint}`);
  }
}
