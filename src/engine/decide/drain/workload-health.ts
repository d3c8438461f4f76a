/** Counts the healthy pods of workloads and budgets, allowing for evictions that the watch has not shown yet. */
import type { ClusterView } from "../../model/index/cluster-index.ts";
import type { DisruptionBudget, Pod } from "../../model/cluster.ts";
import { isHealthy, workloadIdOf } from "../../model/pods.ts";
import type { Snapshot, Expectations } from "../snapshot.ts";
import { allowedUnschedulable, unschedulableCounts } from "./expendable-pods.ts";

const increment = (counts: Map<string, number>, key: string): void => void counts.set(key, (counts.get(key) ?? 0) + 1);

/**
 * Lists the nodes that are down, whose pods may still read as Ready. Kubernetes takes up to a minute to notice a server
 * that is off, and the watch of the pods may lag behind that of the nodes.
 */
export function deadNodes({ cloud, cluster }: Pick<Snapshot, "cloud" | "cluster">): Set<string> {
  const names = new Set(cluster.missingNodes());
  for (const { name, ready } of cluster.nodes.values()) if (!ready) names.add(name);
  for (const { members, staleNodes } of cloud.groups.values()) {
    for (const name of staleNodes) names.add(name);
    for (const { id, status } of members) {
      const node = status === "off" || status === "deleting" ? cluster.nodeOfServer(id) : undefined;
      if (node) names.add(node.name);
    }
  }
  return names;
}

export class WorkloadHealth {
  readonly #snapshot: Snapshot;
  readonly #cluster: ClusterView;
  readonly #expectations: Expectations;
  readonly #now: number;
  readonly #evicted = new Set<string>();
  readonly #evictedByWorkload = new Map<string, number>();
  readonly #lostByWorkload = new Map<string, number>();
  readonly #lostByBudget = new Map<string, number>();
  readonly #unchargedByBudget = new Map<string, number>();
  readonly #releasedByWorkload = new Map<string, number>();
  #unschedulable: Readonly<Record<string, number>> | undefined;

  constructor(snapshot: Snapshot) {
    const { cluster, expectations, now } = snapshot;
    this.#snapshot = snapshot;
    this.#now = now;
    this.#cluster = cluster;
    this.#expectations = expectations;
    for (const uid of expectations.evicted.keys()) {
      const pod = cluster.pods.get(uid);
      if (pod && pod.deletionDeadline === undefined) this.recordEviction(pod);
    }
    for (const uid of expectations.released.keys()) {
      const pod = cluster.pods.get(uid);
      if (pod && !this.#evicted.has(uid)) increment(this.#releasedByWorkload, workloadIdOf(pod));
    }
    for (const name of deadNodes(snapshot)) {
      for (const pod of cluster.loadOf(name).movable.keys()) if (!this.#evicted.has(pod.uid)) this.#discount(pod);
    }
  }

  /** Counts a pod as evicted. */
  recordEviction(pod: Pod): void {
    const id = workloadIdOf(pod);
    this.#evicted.add(pod.uid);
    increment(this.#evictedByWorkload, id);
    this.#discount(pod);
    for (const budget of isHealthy(pod) ? this.#cluster.budgetsOf(pod) : []) {
      if (!budget.disrupted.includes(pod.name)) increment(this.#unchargedByBudget, budget.id);
    }
  }

  #discount(pod: Pod): void {
    if (!isHealthy(pod)) return;
    increment(this.#lostByWorkload, workloadIdOf(pod));
    for (const budget of this.#cluster.budgetsOf(pod)) increment(this.#lostByBudget, budget.id);
  }

  isEvicted(pod: Pod): boolean {
    return this.#evicted.has(pod.uid);
  }

  healthy(workloadId: string): number {
    return (this.#cluster.replicas.get(workloadId)?.healthy ?? 0) - (this.#lostByWorkload.get(workloadId) ?? 0);
  }

  live(workloadId: string): number {
    return (this.#cluster.replicas.get(workloadId)?.live ?? 0) - (this.#evictedByWorkload.get(workloadId) ?? 0);
  }

  released(workloadId: string): number {
    return this.#releasedByWorkload.get(workloadId) ?? 0;
  }

  /** Leaves out the pods that are not expected to find room. */
  desired(workloadId: string): number {
    return this.#declared(workloadId) - this.queued(workloadId);
  }

  /** Counts the pods that have no node, and may stay so. */
  queued(workloadId: string): number {
    const allowed = allowedUnschedulable(this.#snapshot, workloadId);
    if (allowed === 0) return 0;
    return Math.min(allowed, (this.#unschedulable ??= unschedulableCounts(this.#cluster))[workloadId] ?? 0);
  }

  /** Counts the healthy pods that the workload can lose with no replacement. */
  spare(workloadId: string): number {
    const allowed = allowedUnschedulable(this.#snapshot, workloadId);
    return allowed === 0 ? 0 : Math.max(0, this.healthy(workloadId) - (this.#declared(workloadId) - allowed));
  }

  /** A released pod adds to the replicas. An owner whose spec is not watched wants as many pods as it had before. */
  #declared(workloadId: string): number {
    const declared = this.#cluster.workloads.get(workloadId)?.replicas;
    if (declared !== undefined) return declared + this.released(workloadId);
    // Deployments and StatefulSets are watched, so one that is missing has been deleted.
    if (/^(Deployment|StatefulSet) /.test(workloadId)) return 0;
    const replicas = this.#cluster.replicas.get(workloadId);
    const move = this.#expectations.moves.get(workloadId);
    return move && this.#now < move.expiresAt ? Math.max(move.size, replicas?.live ?? 0) : (replicas?.pods.size ?? 0);
  }

  /** The budget's status and the rollout's own count each lag in their own way, so the lower one applies. */
  disruptionsAllowed(budget: DisruptionBudget): number {
    if (!budget.observed) return 0;
    const byStatus = budget.allowed - (this.#unchargedByBudget.get(budget.id) ?? 0);
    return Math.min(byStatus, this.healthyUnder(budget) - budget.required);
  }

  healthyUnder(budget: DisruptionBudget): number {
    return this.#cluster.healthyUnder(budget) - (this.#lostByBudget.get(budget.id) ?? 0);
  }
}
