/** Simulates where pods can be scheduled, after reserving capacity for those that are already moving. */
import { Scheduler, type SchedulerOptions } from "../../scheduling/scheduler.ts";
import type { Node, Pod, Volume } from "../../model/cluster.ts";
import { needsPlace } from "../../model/node-pods.ts";
import { shareOfNode } from "../../scheduling/node-resources.ts";
import { isLive, podId, workloadIdOf } from "../../model/pods.ts";
import { isVolumeDiscardedBy } from "../scale-down/local-data.ts";
import type { PoolContext } from "../pool-context.ts";
import { isDrainStarted, isUp, nameOf, type Server, type ServerWithNode } from "../pool-members.ts";
import type { Snapshot } from "../snapshot.ts";
import { allowedUnschedulable, needingNoRoom, preemptiblePods } from "./expendable-pods.ts";
import { PENDING_POD_TIMEOUT_MS, type PendingPod, pendingPodsOf } from "./pending-pods.ts";
import {
  bindingErrorOf,
  bindReplacements,
  evictForNonPreemptingPod,
  isBindable,
  type PlacedPod,
  warnOfBindingError,
} from "./stranded-pods.ts";
import { ScarceRoom } from "./scarce-room.ts";
import { podsKeepingTheirData } from "./volume-claims.ts";
import type { WorkloadHealth } from "./workload-health.ts";
import { nodesYetToJoin, templateNodesOf, withoutOurCordonAndTaint } from "./template-nodes.ts";
import type { NodeSets } from "./node-sets.ts";

/** A pod's creation time is rounded down to whole seconds. */
const CREATION_TIME_STEP_MS = 1000;

export class Placements {
  /** A pod fits only on a node that the rollout has tainted. */
  needsSoftTaints = false;
  /** A Pending pod is about to be scheduled on an old node, which must not be cordoned meanwhile. */
  isYieldingToPendingPod = false;
  /** Cordoned nodes that alone have room for somebody's Pending pod. */
  readonly nodesToUncordon = new Set<string>();
  /** These replacements of moved pods fit on no node. */
  readonly unschedulableReplacements: Pod[] = [];
  readonly unschedulableWorkloads: ReadonlySet<string>;
  /** Counts the pods that exist or soon will, and have no node. */
  readonly unbound: number;
  readonly #snapshot: Snapshot;
  readonly #nodeSets: NodeSets;
  readonly #health: WorkloadHealth;
  readonly #pools: readonly PoolContext[];
  /** The pool that keeps the timers for Pending pods, which must not run in a pause. */
  readonly #activePool: PoolContext | undefined;
  readonly #isDiscarded: (volume: Volume) => boolean;
  readonly #preemptible: ReadonlySet<Pod>;
  readonly #stayingNodes: Scheduler;
  readonly #reserved: Pod[] = [];
  #oldNodes: Scheduler | undefined;
  #afterRollout: { readonly nodes: readonly Node[]; readonly bindingError: string | undefined } | undefined;

  constructor(snapshot: Snapshot, nodeSets: NodeSets, health: WorkloadHealth, pools: readonly PoolContext[]) {
    this.#snapshot = snapshot;
    this.#nodeSets = nodeSets;
    this.#health = health;
    this.#pools = pools;
    this.#activePool = pools.find((pool) => pool.plan.command?.kind !== "pause");
    this.#isDiscarded = isVolumeDiscardedBy(pools);
    const isStaying = (name: string): boolean => !nodeSets.leaving.has(name);
    this.#preemptible = preemptiblePods(snapshot, isStaying, (id) => health.spare(id));
    this.#stayingNodes = this.#schedulerOn(nodeSets.staying, { finalNodesFor: (pod) => this.#finalNodesFor(pod) });
    const missing = this.#missingReplicas();
    const pending = pendingPodsOf({ snapshot, health, plan: this.#activePool?.plan, fits: (pod) => this.fits(pod) });
    const isQueued = ({ pod, isReplacement }: PendingPod): boolean =>
      !pod.unschedulable && (isReplacement || pod.constraints.unmodelled.length === 0);
    this.unbound = missing.length + pending.filter(isQueued).length;
    const unplaced = this.#placePendingPods(pending);
    for (const pod of missing) {
      if (this.reserve(pod) || allowedUnschedulable(snapshot, workloadIdOf(pod)) > 0) continue;
      if (!this.reserveOnOldNode(pod)) this.unschedulableReplacements.push(pod);
    }
    if (unplaced.length > 0) this.#yieldToPendingPods(unplaced);
    this.#returnPodsToTheirData();
    this.unschedulableWorkloads = new Set(this.unschedulableReplacements.map(workloadIdOf));
  }

  get mayPreempt(): boolean {
    return this.#preemptible.size > 0;
  }

  reserve(pod: Pod): boolean {
    const found = this.#stayingNodes.reserve(pod) !== undefined;
    if (found) this.#reserved.push(pod);
    return found;
  }

  fits(pod: Pod): boolean {
    return this.#stayingNodes.find(pod) !== undefined;
  }

  /** Tells whether the pod may leave although others fill the nodes that could run it. */
  isExpendable(pod: Pod): boolean {
    return this.#health.spare(workloadIdOf(pod)) > 0 && this.fits(needingNoRoom(pod));
  }

  explain(pod: Pod, { mayUseOldNode }: { readonly mayUseOldNode: boolean }): string {
    const explanation = this.#stayingNodes.explain(pod);
    if (pod.constraints.spread.length === 0) return explanation;
    const spread = pod.constraints.spread.map((each) => ({ ...each, honoursTaints: true }));
    const honouring = { ...pod, constraints: { ...pod.constraints, spread } };
    const fitsIfHonoured = this.fits(honouring) || (mayUseOldNode && this.fitsOnOldNode(honouring));
    return fitsIfHonoured ? `${explanation}; it would fit if its spread had nodeTaintsPolicy: Honor` : explanation;
  }

  fitsOnOldNode(pod: Pod): boolean {
    return this.#oldNodeScheduler().find(pod) !== undefined;
  }

  #oldNodeScheduler(): Scheduler {
    return (this.#oldNodes ??= this.#schedulerOn(this.#nodeSets.awaitingDrain.map(withoutOurCordonAndTaint)));
  }

  /** Reserves capacity on an old node, from which the pod will have to move again. */
  reserveOnOldNode(pod: Pod): boolean {
    const found = this.#oldNodeScheduler().reserve(pod) !== undefined;
    this.needsSoftTaints ||= found;
    return found;
  }

  /** Simulates the cluster once these servers are removed and, if asked, replaced. */
  schedulerWithout(pool: PoolContext, servers: readonly ServerWithNode[], replaced: boolean): Scheduler {
    const newNodes = replaced
      ? templateNodesOf(pool, Math.min(servers.length, pool.bounds.unrequested), [...servers])
      : [];
    const absent = new Set(servers.map(({ node }) => node.name));
    return this.#schedulerOn([...this.#nodeSets.staying, ...newNodes], { absent });
  }

  /** Simulates the staying nodes, with capacity reserved only for the pods that are moving. */
  newScheduler(): Scheduler {
    return this.#withMovingPods(this.#stayingNodes.withoutReservations());
  }

  /** Simulates the same, for the pods that are to leave this node. */
  schedulerAvoiding(node: Node): Scheduler {
    return this.#withMovingPods(this.#schedulerOn(this.#nodeSets.staying.filter((other) => other !== node)));
  }

  /**
   * Returns true if the pods of the lost server and of these others could all run on the rest. The pool's old
   * nodes count, since they take the pods that fit nowhere else. A pod that could never leave its node does not.
   */
  canLose(pool: PoolContext, lost: ServerWithNode, gone: ReadonlySet<Server>): boolean {
    const { cluster } = this.#snapshot;
    const old = pool.membership.leaving.filter(isUp).filter((server) => server !== lost);
    const staying = this.#nodeSets.staying.filter((node) => node !== lost.node);
    const schedulerWithout = (absent: ReadonlySet<Server>): Scheduler =>
      this.#schedulerOn(
        [...staying, ...old.flatMap((each) => (absent.has(each) ? [] : withoutOurCordonAndTaint(each.node)))],
        {
          absent: new Set([lost, ...absent].map(nameOf)),
        },
      );
    const [afterwards, withAll] = [this.#withMovingPods(schedulerWithout(gone)), schedulerWithout(new Set())];
    const sizeOf = ({ constraints }: Pod): number => shareOfNode(constraints, lost.node.allocatable);
    const needsRoom = (pod: Pod): boolean =>
      isLive(pod) &&
      !this.#health.isEvicted(pod) &&
      needsPlace(cluster, pod) &&
      this.#health.spare(workloadIdOf(pod)) === 0;
    return [lost, ...gone]
      .flatMap(({ load }) => [...load.movable.keys()])
      .filter(needsRoom)
      .sort((a, b) => sizeOf(b) - sizeOf(a))
      .every((pod) => afterwards.reserve(pod) !== undefined || !withAll.find(needingNoRoom(pod)));
  }

  /** Names those of the nodes that could run the pod if they had room, and no taint of the rollout's. */
  nodesThatOnlyLackRoomFor(pod: Pod, among: readonly Node[]): Set<string> {
    const requestingNothing = { ...pod, constraints: { ...pod.constraints, requests: {} } };
    const scheduler = this.#withMovingPods(this.#schedulerOn(among.map(withoutOurCordonAndTaint)));
    return new Set(scheduler.roomsFor(requestingNothing, Infinity).map(({ node }) => node.name));
  }

  scarceRoomFor(waiting: readonly Pod[]): ScarceRoom {
    const [{ cluster }, nodeSets, scheduler] = [
      this.#snapshot,
      this.#nodeSets,
      this.#stayingNodes.withoutReservations(),
    ];
    return new ScarceRoom({ cluster, nodeSets, scheduler, moving: this.#reserved, waiting });
  }

  #withMovingPods(scheduler: Scheduler): Scheduler {
    for (const pod of this.#reserved) scheduler.reserve(pod);
    return scheduler;
  }

  #schedulerOn(candidates: readonly Node[], options: Partial<SchedulerOptions> = {}): Scheduler {
    return new Scheduler(this.#snapshot.cluster, {
      candidates,
      isEvicted: (pod) => this.#health.isEvicted(pod),
      isDiscarded: this.#isDiscarded,
      preemptible: this.#preemptible,
      ...options,
    });
  }

  #finalNodesFor(pod: Pod): readonly Node[] | undefined {
    const { cluster, expectations } = this.#snapshot;
    const isOurs = pod.nodeName !== undefined || expectations.moves.has(workloadIdOf(pod));
    if (!isOurs || !isBindable(cluster, pod, this.#isDiscarded)) return undefined;
    this.#afterRollout ??= {
      nodes: finalNodesOf(this.#snapshot, this.#nodeSets, this.#pools),
      bindingError: bindingErrorOf(this.#pools),
    };
    return this.#afterRollout.bindingError === undefined ? this.#afterRollout.nodes : undefined;
  }

  /** Reserves room for the pods, and returns those that fit on no staying node. */
  #placePendingPods(pending: readonly PendingPod[]): PendingPod[] {
    const placed: PlacedPod[] = [];
    const unplaced: PendingPod[] = [];
    for (const { pod, isReplacement } of pending) {
      const placement = this.#stayingNodes.place(pod);
      if (!placement) {
        unplaced.push({ pod, isReplacement });
        continue;
      }
      this.#reserved.push(pod);
      placed.push({ pod, placement });
      if (isReplacement && this.#activePool)
        evictForNonPreemptingPod(this.#activePool, { pod, placement }, this.#health);
    }
    bindReplacements(this.#pools, placed);
    const error = this.#afterRollout?.bindingError;
    if (error !== undefined) warnOfBindingError(this.#pools, error);
    return unplaced;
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

  /**
   * A pod opens no old node if it had no node even before those were closed, if it only fills spare room, or if its
   * workload wants no pods, as when an operator has just deleted the Deployment.
   */
  #deservesOldNode({ pod, isReplacement }: PendingPod): boolean {
    const id = workloadIdOf(pod);
    if (allowedUnschedulable(this.#snapshot, id) > 0) return false;
    if (isReplacement) return true;
    const createdBy = pod.createdAt + CREATION_TIME_STEP_MS;
    return this.#health.desired(id) > 0 && this.#pools.some(({ operation }) => createdBy > operation.startedAt);
  }

  #yieldToPendingPods(unplaced: readonly PendingPod[]): void {
    const uncordoned = (pool: PoolContext): Node[] =>
      uncordonableServers(pool)
        .filter(isDrainStarted)
        .map(({ node }) => withoutOurCordonAndTaint(node));
    let cordoned: Scheduler | undefined;
    for (const { pod, isReplacement } of unplaced.filter((pending) => this.#deservesOldNode(pending))) {
      const fitsOldNode = this.reserveOnOldNode(pod);
      if (!fitsOldNode && isReplacement) this.unschedulableReplacements.push(pod);
      const node =
        fitsOldNode || isReplacement
          ? undefined
          : (cordoned ??= this.#schedulerOn(this.#pools.flatMap(uncordoned))).reserve(pod);
      if (fitsOldNode || node) this.#yieldTo(pod, node);
    }
  }

  /** Replicas that are down together would otherwise wait for each other, beside the cordoned nodes with their data. */
  #returnPodsToTheirData(): void {
    for (const pool of this.#pools.filter(({ spec }) => spec.rollout.discardLocalData.length > 0)) {
      for (const server of uncordonableServers(pool))
        for (const pod of podsKeepingTheirData(pool, server, this.#health)) this.#yieldTo(pod, server.node);
    }
  }

  #yieldTo(pod: Pod, cordonedNode: Node | undefined): void {
    const isOverdue = this.#activePool?.plan.wait({
      reason: "PodUnschedulable",
      key: `pending ${pod.uid}`,
      limitMs: PENDING_POD_TIMEOUT_MS,
      describe: () => `Pending pod ${podId(pod)} to be scheduled on an old node`,
    });
    if (isOverdue) return;
    this.isYieldingToPendingPod = true;
    this.needsSoftTaints = true;
    if (cordonedNode) this.nodesToUncordon.add(cordonedNode.name);
  }
}

/** Lists the nodes that will be there once the pools are done, with template nodes for those that have yet to join. */
const finalNodesOf = ({ cluster }: Snapshot, { leaving }: NodeSets, pools: readonly PoolContext[]): Node[] => [
  ...[...cluster.nodes.values()].filter(({ name }) => !leaving.has(name)).map(withoutOurCordonAndTaint),
  ...pools.flatMap(nodesYetToJoin),
];

/**
 * A node stays cordoned if a hook may have taken it out of service. After `workTimeout` all do, or recurring Jobs would
 * keep their node for ever.
 */
function uncordonableServers({ spec, operation, snapshot, membership }: PoolContext): ServerWithNode[] {
  const hasHooks = spec.hooks.preDrain.length + spec.hooks.postDrain.length > 0;
  if (hasHooks || snapshot.now >= operation.startedAt + spec.rollout.workTimeout) return [];
  return membership.leaving.filter(isUp).filter(({ established }) => established);
}
