/**
 * Keeps a replica while a switchover may be promoting it. An operator that saw the replica's node just before its cordon
 * has chosen that replica, and an eviction now would leave the database with no primary. See `MigrateMasterPod` in
 * https://github.com/zalando/postgres-operator/blob/master/pkg/cluster/pod.go
 */
import { getOrCompute } from "../../../lib/memo.ts";
import type { DisruptionBudget, Pod } from "../../model/cluster.ts";
import type { ClusterView } from "../../model/index/cluster-index.ts";
import { nodeStateOf } from "../../model/node-state.ts";
import { workloadIdOf } from "../../model/pods.ts";
import { matches } from "../../model/selectors.ts";
import type { Snapshot } from "../snapshot.ts";
import { isExhausted, roleLabelsOf } from "./budgets.ts";
import type { EvictionCandidate } from "./eviction-backlog.ts";

/** The wait has a limit because some operators switch over only after the replica has moved. */
const PROMOTION_TIMEOUT_MS = 60_000;

/** The budget would select the pod if it had another role. */
function coversOtherRole(cluster: ClusterView, pod: Pod, budget: DisruptionBudget): boolean {
  if (matches(budget.selector, pod.labels)) return false;
  const roleLabels = roleLabelsOf(cluster, pod, budget);
  const otherRequirements = budget.selector?.filter(({ key }) => !roleLabels.includes(key));
  return roleLabels.length > 0 && matches(otherRequirements, pod.labels);
}

/** A node whose cordon is being repeated lacks it for a moment, while its state still says that it is cordoned. */
function isOnUncordonedNode(cluster: ClusterView, { nodeName = "" }: Pod): boolean {
  const node = cluster.nodes.get(nodeName);
  return node !== undefined && !node.cordoned && !nodeStateOf(node)?.cordoned;
}

/** Describes the pods that have the role by which one budget selects. */
interface Primaries {
  readonly byWorkload: ReadonlyMap<string, readonly Pod[]>;
  /** The old primary gives its role up first, so for a moment too few pods have it. */
  readonly areAllStaying: boolean;
}

function primariesOf(cluster: ClusterView, { namespace, selector, required }: DisruptionBudget): Primaries {
  const pods = cluster.podsMatching([namespace], selector);
  return {
    byWorkload: Map.groupBy(pods, workloadIdOf),
    areAllStaying: pods.length >= Math.max(1, required) && pods.every((pod) => isOnUncordonedNode(cluster, pod)),
  };
}

export class Switchovers {
  readonly #snapshot: Snapshot;
  #exhaustedBudgets: Map<string, DisruptionBudget[]> | undefined;
  readonly #primaries = new Map<DisruptionBudget, Primaries>();

  constructor(snapshot: Snapshot) {
    this.#snapshot = snapshot;
  }

  /** Only a StatefulSet is checked, since a database needs pods that keep their names and their volumes. */
  mayBePromoting({ pod, drain }: EvictionCandidate): boolean {
    const { cluster, now } = this.#snapshot;
    const heldUntil = (drain.server.nodeState?.since ?? 0) + PROMOTION_TIMEOUT_MS;
    if (pod.ordinal === undefined || heldUntil <= now) return false;
    this.#exhaustedBudgets ??= Map.groupBy(cluster.allBudgets().filter(isExhausted), ({ namespace }) => namespace);
    const budgets = this.#exhaustedBudgets.get(pod.namespace) ?? [];
    return (
      budgets.some((budget) => coversOtherRole(cluster, pod, budget) && this.#isRoleLeaving(pod, budget)) &&
      !drain.pool.plan.waitUntil(heldUntil)
    );
  }

  /** One budget may cover several shards. A replica whose StatefulSet has no primary could succeed any of them. */
  #isRoleLeaving(replica: Pod, budget: DisruptionBudget): boolean {
    const { cluster } = this.#snapshot;
    const primaries = getOrCompute(this.#primaries, budget, () => primariesOf(cluster, budget));
    const own = primaries.byWorkload.get(workloadIdOf(replica));
    return own ? !own.some((pod) => isOnUncordonedNode(cluster, pod)) : !primaries.areAllStaying;
  }
}
