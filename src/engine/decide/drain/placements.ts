/** Simulates where pods can be scheduled, after reserving capacity for those that are already moving. */
import { Scheduler } from "../../scheduling/scheduler.ts";
import type { Node, Pod, Volume } from "../../model/cluster.ts";
import { isNodePod } from "../../model/node-pods.ts";
import { isNodeBound, podId, workloadIdOf } from "../../model/pods.ts";
import { isVolumeDiscardedBy } from "../scale-down/local-data.ts";
import type { PoolContext } from "../pool-context.ts";
import { isDrainStarted, isUp, type ServerWithNode } from "../pool-members.ts";
import type { Snapshot } from "../snapshot.ts";
import type { WorkloadHealth } from "./workload-health.ts";
import { templateNodesOf, withoutOurCordonAndTaint } from "./template-nodes.ts";
import type { NodeSets } from "./node-sets.ts";

const MAX_PENDING_CONSIDERED = 1000;
/** The scheduler retries within seconds of a node's change, so after this long the taint was not the cause. */
const PENDING_POD_TIMEOUT_MS = 60_000;

export class Placements {
  /** A pod fits only on a node that the rollout has tainted. */
  needsSoftTaints = false;
  /** A Pending pod is about to be scheduled on an old node, which must not be cordoned meanwhile. */
  isYieldingToPendingPod = false;
  /** Cordoned nodes that alone have room for somebody's Pending pod. */
  readonly nodesToUncordon = new Set<string>();
  /** These replacements of moved pods fit on no node. */
  readonly unschedulableReplacements: Pod[] = [];
  /** Counts the pods that exist or soon will, and have no node. */
  readonly unbound: number;
  readonly #snapshot: Snapshot;
  readonly #nodeSets: NodeSets;
  readonly #health: WorkloadHealth;
  readonly #isDiscarded: (volume: Volume) => boolean;
  readonly #stayingNodes: Scheduler;
  readonly #reserved: Pod[] = [];
  #oldNodes: Scheduler | undefined;

  constructor(snapshot: Snapshot, nodeSets: NodeSets, health: WorkloadHealth, pools: readonly PoolContext[]) {
    this.#snapshot = snapshot;
    this.#nodeSets = nodeSets;
    this.#health = health;
    this.#isDiscarded = isVolumeDiscardedBy(pools);
    this.#stayingNodes = this.#schedulerOn(nodeSets.staying);
    const missing = this.#missingReplicas();
    const pending = snapshot.cluster.unscheduled
      .values()
      .filter((pod) => !isNodePod(snapshot.cluster, pod))
      .filter((pod) => !isNodeBound(pod) && !(pod.unschedulable && pod.constraints.unmodelled.length > 0))
      .take(MAX_PENDING_CONSIDERED)
      .toArray();
    this.unbound = missing.length + pending.filter(({ unschedulable }) => !unschedulable).length;
    for (const pod of missing)
      if (!this.reserve(pod) && !this.reserveOnOldNode(pod)) this.unschedulableReplacements.push(pod);
    const unschedulablePods: Pod[] = [];
    for (const pod of pending) if (!this.reserve(pod)) unschedulablePods.push(pod);
    if (unschedulablePods.length > 0) this.#yieldToPendingPods(unschedulablePods, pools);
  }

  reserve(pod: Pod): boolean {
    const found = this.#stayingNodes.reserve(pod) !== undefined;
    if (found) this.#reserved.push(pod);
    return found;
  }

  fits(pod: Pod): boolean {
    return this.#stayingNodes.find(pod) !== undefined;
  }

  explain(pod: Pod): string {
    return this.#stayingNodes.explain(pod);
  }

  /** Reserves capacity on an old node, from which the pod will have to move again. */
  reserveOnOldNode(pod: Pod): boolean {
    this.#oldNodes ??= this.#schedulerOn(this.#nodeSets.awaitingDrain.map(withoutOurCordonAndTaint));
    const found = this.#oldNodes.reserve(pod) !== undefined;
    this.needsSoftTaints ||= found;
    return found;
  }

  /** Simulates the cluster once these servers are removed and, if asked, replaced. */
  schedulerWithout(pool: PoolContext, servers: readonly ServerWithNode[], replaced: boolean): Scheduler {
    const newNodes = replaced
      ? templateNodesOf(pool, Math.min(servers.length, pool.bounds.unrequested), [...servers])
      : [];
    return this.#schedulerOn([...this.#nodeSets.staying, ...newNodes], new Set(servers.map(({ node }) => node.name)));
  }

  /** Simulates the staying nodes, with capacity reserved only for the pods that are moving. */
  newScheduler(): Scheduler {
    const scheduler = this.#schedulerOn(this.#nodeSets.staying);
    for (const pod of this.#reserved) scheduler.reserve(pod);
    return scheduler;
  }

  #schedulerOn(open: readonly Node[], absent?: ReadonlySet<string>): Scheduler {
    const isEvicted = (pod: Pod): boolean => this.#health.isEvicted(pod);
    return new Scheduler(this.#snapshot.cluster, {
      candidates: open,
      isEvicted,
      isDiscarded: this.#isDiscarded,
      ...(absent && { absent }),
    });
  }

  /** Returns stand-ins for the replacements that controllers have yet to create. */
  #missingReplicas(): Pod[] {
    const { now, expectations } = this.#snapshot;
    const missing: Pod[] = [];
    for (const { workloadId, evictedPods, expiresAt } of expectations.pendingMoves()) {
      if (now >= expiresAt) continue;
      const count = this.#health.desired(workloadId) - this.#health.live(workloadId);
      if (count > 0) missing.push(...evictedPods.slice(-count));
    }
    return missing;
  }

  #yieldToPendingPods(unschedulablePods: readonly Pod[], pools: readonly PoolContext[]): void {
    const plan = pools.find((pool) => pool.plan.command?.kind !== "pause")?.plan;
    let cordoned: Scheduler | undefined;
    for (const pod of unschedulablePods) {
      const id = workloadIdOf(pod);
      const isReplacement = this.#health.live(id) <= (this.#snapshot.expectations.moves.get(id)?.size ?? 0);
      const fitsOldNode = this.reserveOnOldNode(pod);
      if (!fitsOldNode && isReplacement) this.unschedulableReplacements.push(pod);
      const node =
        fitsOldNode || isReplacement
          ? undefined
          : (cordoned ??= this.#schedulerOn(uncordonableNodes(pools))).reserve(pod);
      if (!fitsOldNode && !node) continue;
      const describe = (): string => `Pending pod ${podId(pod)} to be scheduled on an old node`;
      if (
        plan?.wait({ reason: "PodUnschedulable", key: `pending ${pod.uid}`, limitMs: PENDING_POD_TIMEOUT_MS, describe })
      )
        continue;
      this.isYieldingToPendingPod = true;
      this.needsSoftTaints = true;
      if (node) this.nodesToUncordon.add(node.name);
    }
  }
}

/**
 * A node stays cordoned if a hook may have taken it out of service. After `workTimeout` all do, or recurring Jobs would
 * keep their node for ever.
 */
const uncordonableNodes = (pools: readonly PoolContext[]): Node[] =>
  pools
    .filter(({ spec }) => spec.hooks.preDrain.length + spec.hooks.postDrain.length === 0)
    .filter(({ spec, operation, snapshot }) => snapshot.now < operation.startedAt + spec.rollout.workTimeout)
    .flatMap(({ membership }) => membership.leaving.filter(isUp))
    .filter((server) => server.established && isDrainStarted(server))
    .map(({ node }) => withoutOurCordonAndTaint(node));
