/** Defines the reasons why a pod is not evicted now, with their codes and messages. */
import type { Reason } from "../../../lib/reasons.ts";
import type { LocalData } from "../../model/local-data.ts";
import type { DisruptionBudget, Pod } from "../../model/cluster.ts";
import { podId, workloadIdOf } from "../../model/pods.ts";
import { describeProtectedData } from "../scale-down/local-data.ts";
import { asSentence } from "../../../lib/text.ts";

export type EvictionBlocker =
  /** The pod only waits for the rollout's earlier moves. */
  | { readonly kind: "turn" | "slowStart" | "last" | "canarySoak" | "successor" | "switchover" }
  | { readonly kind: "budgetInUse" | "budgetSpent" | "operatorBudget"; readonly budget: DisruptionBudget }
  | { readonly kind: "overlap"; readonly budgets: readonly DisruptionBudget[] }
  | { readonly kind: "workloadUnhealthy" | "tooFewCopies"; readonly healthy: number; readonly desired: number }
  | { readonly kind: "ordinal"; readonly below: Pod }
  | { readonly kind: "localData"; readonly data: LocalData }
  | { readonly kind: "refused"; readonly message: string }
  | { readonly kind: "unschedulable"; readonly capacityComing: boolean; readonly explain: () => string }
  | { readonly kind: "ownerless" | "returning" | "terminating" | "stuckTerminating" | "nodeNotReady" };

export const BLOCKER_REASONS: Readonly<Record<EvictionBlocker["kind"], Reason>> = {
  turn: "Draining",
  slowStart: "Draining",
  last: "Draining",
  terminating: "Draining",
  canarySoak: "Soaking",
  successor: "WorkloadNotReady",
  workloadUnhealthy: "WorkloadNotReady",
  ordinal: "WorkloadNotReady",
  budgetInUse: "BlockedByPDB",
  budgetSpent: "BlockedByPDB",
  switchover: "Draining",
  operatorBudget: "BlockedByPDB",
  overlap: "BlockedByPDB",
  tooFewCopies: "LocalData",
  localData: "LocalData",
  refused: "EvictionRefused",
  unschedulable: "PodUnschedulable",
  ownerless: "UnmanagedPod",
  returning: "PodPinnedToOldNodes",
  stuckTerminating: "PodStuckTerminating",
  nodeNotReady: "NodeUnreachable",
};

const TRANSIENT_KINDS = new Set<EvictionBlocker["kind"]>([
  "turn",
  "slowStart",
  "last",
  "canarySoak",
  "successor",
  "switchover",
  "budgetInUse",
  "terminating",
]);

/** A stuck blocker will not end through the rollout's own progress alone. */
export const isStuck = ({ kind }: EvictionBlocker): boolean => !TRANSIENT_KINDS.has(kind);

/** The pod will move once the moves that are under way have ended, and waits for no other pod to begin. */
export const comesInItsTurn = (blocker: EvictionBlocker): boolean => !isStuck(blocker) && blocker.kind !== "last";

export const needsAttention = (blocker: EvictionBlocker): boolean =>
  isStuck(blocker) && !(blocker.kind === "unschedulable" && blocker.capacityComing);

const budgetFigures = ({ id, required, healthy, expected }: DisruptionBudget): string =>
  `PodDisruptionBudget ${id} requires ${required} of ${expected} pods healthy, and ${healthy} ${healthy === 1 ? "is" : "are"}`;

export const describeOverlappingBudgets = (budgets: readonly DisruptionBudget[]): string =>
  `it is matched by the PodDisruptionBudgets ${budgets.map(({ id }) => id).join(" and ")}, and Kubernetes evicts no ` +
  "pod that has two. Narrow their selectors.";

export const OWNERLESS_MESSAGE =
  "it has no owner, so nothing would recreate it. Delete it, give it a controller, or set rollout.evictOwnerless.";

export function describeExhaustedBudget(pod: Pod, budget: DisruptionBudget): string {
  if (budget.syncError !== undefined) {
    return (
      `PodDisruptionBudget ${budget.id} allows no eviction, as Kubernetes cannot work out its status: ` +
      `${asSentence(budget.syncError)} Give it a whole number as minAvailable, which needs no replica count.`
    );
  }
  const figures = budgetFigures(budget);
  if (!pod.ready) {
    return `it is not Ready, and ${figures}. Fix the pod, or set unhealthyPodEvictionPolicy: AlwaysAllow on the budget.`;
  }
  if (budget.healthy < budget.expected) return `${figures}. Fix the unhealthy pods, or relax the budget.`;
  return `${figures}, so it allows no eviction. Add a replica, or relax the budget.`;
}

const PLAIN_CAUSES = {
  turn: "it moves once the pods of its workload before it are Ready.",
  slowStart: "it moves once the pods before it are Ready on the new nodes.",
  last: "it moves after the other pods.",
  canarySoak: "it moves once the first pods on the new nodes have stayed healthy for rollout.canarySoak.",
  successor: "it leaves once its successor is Ready.",
  switchover: "its operator may be making it the primary, and has a minute for that.",
  ownerless: OWNERLESS_MESSAGE,
  returning:
    "it keeps returning to old nodes, as it tolerates every taint or is bound by nodeName. " +
    "Give each of its tolerations a key or an effect, or have its operator move it.",
  terminating: "it is terminating.",
  nodeNotReady:
    "its node is not Ready, so nothing confirms that it has stopped. Bring the node back, or stop its server.",
};

function cause(pod: Pod, blocker: EvictionBlocker): string {
  switch (blocker.kind) {
    case "budgetInUse":
      return `it moves once PodDisruptionBudget ${blocker.budget.id} has room again.`;
    case "budgetSpent":
      return describeExhaustedBudget(pod, blocker.budget);
    case "operatorBudget":
      return (
        `PodDisruptionBudget ${blocker.budget.id} allows no eviction until an operator changes it. Check that ` +
        "operator's status and log: it may be copying data, or need a second healthy replica to hand over to. If it " +
        "missed the cordon, uncordon the node and run again."
      );
    case "overlap":
      return describeOverlappingBudgets(blocker.budgets);
    case "workloadUnhealthy":
      return `${workloadIdOf(pod)} has only ${blocker.healthy} of ${blocker.desired} pods Ready. Fix the others.`;
    case "tooFewCopies":
      return (
        `its local data would go, and ${workloadIdOf(pod)} has only ${blocker.healthy} of ${blocker.desired} pods Ready to ` +
        "restore it from. Repair the others on the nodes that they are on, or move the data by hand."
      );
    case "ordinal":
      return `its StatefulSet would not recreate it while pod ${podId(blocker.below)} is not Ready. Fix that pod.`;
    case "localData":
      return describeProtectedData(blocker.data.nodeName, [blocker.data]);
    case "refused":
      return `its eviction was refused: ${asSentence(blocker.message)} If that lasts, restart the pod through its operator.`;
    case "unschedulable":
      if (blocker.capacityComing) return "it moves once a new node has room for it.";
      return `it fits on no other node (${blocker.explain()}). Make room for it.`;
    case "stuckTerminating":
      return pod.finalizers.length > 0
        ? `it is past its grace period, and has the finalizers ${pod.finalizers.join(", ")}. Check their controllers.`
        : "it is past its grace period. Check the node's kubelet.";
    default:
      return PLAIN_CAUSES[blocker.kind];
  }
}

export const describeBlocker = (pod: Pod, blocker: EvictionBlocker): string =>
  `pod ${podId(pod)} on node ${pod.nodeName ?? ""}: ${cause(pod, blocker)}`;
