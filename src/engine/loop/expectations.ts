import type { PodMove, Outage, EvictionRefusal, Expectations } from "../decide/snapshot.ts";
import type { ClusterView, WorkloadPods } from "../model/index/cluster-index.ts";
import type { DisruptionBudget, Pod } from "../model/cluster.ts";
import { guardsItsNode } from "../decide/drain/budgets.ts";
import { hasReturned } from "../decide/drain/returning-pods.ts";
import { isExpectedBack } from "../model/node-pods.ts";
import { isDownWithItsNode } from "../model/pod-failures.ts";
import { runsOnce } from "../model/pod-kinds.ts";
import { isHealthy, isLive, workloadIdOf } from "../model/pods.ts";
import type { EvictionReply } from "../ports.ts";
import { PodHistoryTracker } from "./pod-history.ts";
import { ReleasedPods } from "./released-pods.ts";
import type { GoalSpec } from "../model/goal-spec.ts";

const MAX_EVICTED_PODS_KEPT = 100;

const NO_MOVE: Omit<PodMove, "workloadId" | "pool"> = {
  baseline: 0,
  provenHealthy: 0,
  size: 0,
  evictions: 0,
  lastAt: 0,
  expiresAt: 0,
  revisions: new Set(),
  evictedPods: [],
  unstablePodUids: new Set(),
};

/** An operator that turns an eviction down may start a successor beside the pod, which is not one more replica. */
const countsToRestore = (
  pod: Pod,
  replicas: WorkloadPods,
  isRepeat: boolean,
): Pick<WorkloadPods, "healthy" | "live"> =>
  isRepeat && pod.owner?.kind === "Custom" ? { healthy: 0, live: 0 } : replicas;

/** Remembers this run's evictions until the watch shows their effects, as a controller's expectations do. */
export class ExpectationsTracker implements Expectations {
  readonly evicted = new Map<string, Pod>();
  readonly refusals = new Map<string, EvictionRefusal>();
  readonly moves = new Map<string, PodMove>();
  readonly guardedWork = new Set<string>();
  lastOperatorMoveAt = 0;
  readonly #cluster: ClusterView;
  readonly #pendingWorkloads = new Set<string>();
  /** These workloads have not yet replaced the last pod that the rollout evicted. */
  readonly #recovering = new Set<string>();
  readonly #releasedPods = new ReleasedPods();
  readonly released = this.#releasedPods.pools;
  readonly history = new PodHistoryTracker();
  readonly outages = new Map<string, Outage>();
  readonly healthyBefore = new Map<string, number>();
  recoveredAt = 0;
  #seenAt = 0;

  constructor(cluster: ClusterView) {
    this.#cluster = cluster;
  }

  /** Drops what the watch has caught up with. */
  prune(): void {
    for (const pods of [this.evicted, this.refusals]) {
      for (const uid of pods.keys()) if (!this.isStillLive(uid)) pods.delete(uid);
    }
    const evicting = new Set(this.evicted.values().map(workloadIdOf));
    for (const { workloadId, baseline, size } of this.pendingMoves()) {
      const { healthy = 0, live = 0 } = this.#cluster.replicas.get(workloadId) ?? {};
      if (healthy >= baseline && live >= size && !evicting.has(workloadId)) this.#pendingWorkloads.delete(workloadId);
    }
  }

  *pendingMoves(): Iterable<PodMove> {
    for (const id of this.#pendingWorkloads) {
      const move = this.moves.get(id);
      if (move) yield move;
    }
  }

  /** Any change to a moved workload's pods makes the move pending again, since a recovered workload may fail later. */
  observe(pod: Pod, isGone: boolean, now: number): void {
    const id = workloadIdOf(pod);
    if (this.moves.has(id)) this.#pendingWorkloads.add(id);
    this.#seenAt = now;
    if (isGone || !isLive(pod)) this.#observeEnd(pod, now);
    this.#releasedPods.observe(pod, isGone);
    if (!this.history.observe(pod, isGone, now)) return;
    const outage = this.outages.get(id);
    if (outage && outage.until === undefined) this.outages.set(id, { ...outage, until: now });
    const move = this.#recovering.has(id) ? this.moves.get(id) : undefined;
    if (move && now < move.expiresAt) this.recoveredAt = now;
    if (move && (this.#cluster.replicas.get(id)?.healthy ?? 0) >= move.baseline) this.#recovering.delete(id);
  }

  #observeEnd(pod: Pod, now: number): void {
    this.guardedWork.delete(pod.uid);
    if (this.refusals.has(pod.uid) && !hasReturned(this.#cluster, pod)) this.lastOperatorMoveAt = now;
  }

  isStillLive(uid: string): boolean {
    const pod = this.#cluster.pods.get(uid);
    return pod !== undefined && isLive(pod);
  }

  /** Records the baseline when a pool passes its preflight, along with the moves that an earlier run had begun. */
  resumeMoves(moves: readonly PodMove[]): void {
    for (const { id, pods } of this.#cluster.replicas.values()) {
      // An operator may drop its budget the moment that a node is cordoned, so these pods are noted beforehand.
      for (const pod of pods) if (runsOnce(pod) && guardsItsNode(this.#cluster, pod)) this.guardedWork.add(pod.uid);
      if (this.healthyBefore.has(id) || !pods.values().some((pod) => isExpectedBack(this.#cluster, pod))) continue;
      this.healthyBefore.set(
        id,
        this.#healthyPodsOf(id).filter((pod) => !this.history.isUnstable(pod, this.#seenAt)).length,
      );
    }
    for (const move of moves.filter(({ workloadId }) => !this.moves.has(workloadId))) {
      const { workloadId: id, baseline, lastAt } = move;
      const healthy = this.#healthyPodsOf(id);
      this.moves.set(id, move);
      this.#pendingWorkloads.add(id);
      if (healthy.length < baseline) this.#recovering.add(id);
      if (healthy.length === 0 && baseline > 0) this.outages.set(id, { since: 0, until: undefined });
      for (const pod of healthy)
        this.recoveredAt = Math.max(this.recoveredAt, Math.min(lastAt, this.history.readySince(pod)));
    }
  }

  #healthyPodsOf(workloadId: string): Pod[] {
    return [...(this.#cluster.replicas.get(workloadId)?.pods ?? [])].filter(isHealthy);
  }

  /** The dispatcher calls this before it sends the request, so that the next decision counts the eviction. */
  expectEviction(pod: Pod, pool: GoalSpec, now: number): void {
    this.evicted.set(pod.uid, pod);
    this.#recordMove(pod, pool, now, 0);
  }

  expectRelease(pod: Pod, pool: GoalSpec, now: number): void {
    this.#releasedPods.expectWrite(pod, pool.name);
    this.#recordMove(pod, pool, now, 1);
    this.#countEviction(pod);
  }

  expectReturn(pod: Pod): void {
    this.#releasedPods.expectWrite(pod, undefined);
  }

  /** A cancelled pool has returned this pod, so its workload is no longer expected to have a successor beside it. */
  undoRelease(pod: Pod): void {
    this.expectReturn(pod);
    this.#forgetMove(workloadIdOf(pod));
  }

  /** A pool that joins again works its moves out afresh, so that its new goal is not blamed for the earlier one's. */
  forgetMovesOf(pool: string): void {
    for (const [workloadId, move] of this.moves) if (move.pool === pool) this.#forgetMove(workloadId);
  }

  #forgetMove(workloadId: string): void {
    this.moves.delete(workloadId);
    this.#pendingWorkloads.delete(workloadId);
    this.#recovering.delete(workloadId);
  }

  cancelRelease({ uid }: Pod): void {
    this.#releasedPods.cancelWrite(uid, this.#cluster.pods.get(uid));
  }

  cancelEviction(pod: Pod): void {
    this.evicted.delete(pod.uid);
  }

  recordEvictionReply(pod: Pod, reply: EvictionReply, budget: DisruptionBudget | undefined, now: number): void {
    if (reply.kind === "refused") {
      const count = (this.refusals.get(pod.uid)?.count ?? 0) + 1;
      this.refusals.set(pod.uid, { ...reply, at: now, count, budgetVersion: budget?.resourceVersion });
      this.evicted.delete(pod.uid);
      return;
    }
    this.refusals.delete(pod.uid);
    this.#restartClock(pod, now);
    const id = workloadIdOf(pod);
    if (
      pod.ready &&
      isExpectedBack(this.#cluster, pod) &&
      this.#healthyPodsOf(id).every(({ uid }) => uid === pod.uid)
    ) {
      this.outages.set(id, { since: now, until: undefined });
    }
    // The successor of a released pod is Ready already.
    if (pod.releasedFor === undefined) this.#countEviction(pod);
  }

  /** Restarts a move's timer, because an eviction that was refused at first has only now happened. */
  #restartClock(pod: Pod, now: number): void {
    const move = this.moves.get(workloadIdOf(pod));
    if (move) this.moves.set(move.workloadId, { ...move, lastAt: now, expiresAt: now + move.expiresAt - move.lastAt });
  }

  #countEviction(pod: Pod): void {
    const move = this.moves.get(workloadIdOf(pod));
    if (!move) return;
    this.moves.set(move.workloadId, { ...move, evictions: move.evictions + 1 });
    this.#recovering.add(move.workloadId);
  }

  /** A pod that failed while the rollout had another workload down may only have lacked that workload. */
  #failedDuringOutage(pod: Pod): boolean {
    const { firstAt = -Infinity } = this.history.podFailures.get(pod.uid) ?? {};
    return this.outages
      .entries()
      .some(([id, { since, until = Infinity }]) => id !== workloadIdOf(pod) && since <= firstAt && firstAt <= until);
  }

  /** The pods of a node that is not Ready read as unready, however well they run. */
  #isUnstableWhereItIs(pod: Pod, now: number): boolean {
    if (!this.#cluster.nodes.get(pod.nodeName ?? "")?.ready) return false;
    return (!pod.ready || this.history.isUnstable(pod, now)) && !this.#failedDuringOutage(pod);
  }

  #recordMove(pod: Pod, pool: GoalSpec, now: number, extra: number): void {
    const workloadId = workloadIdOf(pod);
    const replicas = this.#cluster.replicas.get(workloadId);
    if (!replicas || !isExpectedBack(this.#cluster, pod)) return;
    this.#pendingWorkloads.add(workloadId);
    const earlier = this.moves.get(workloadId) ?? NO_MOVE;
    const others = earlier.evictedPods.filter(({ uid }) => uid !== pod.uid);
    const isRepeat = this.refusals.has(pod.uid) && others.length < earlier.evictedPods.length;
    const lastAt = isRepeat ? earlier.lastAt : now;
    // An expired move is not carried over, because the workload's owner may have scaled it since.
    const { baseline, provenHealthy, size } = isRepeat || now < earlier.expiresAt ? earlier : NO_MOVE;
    const { healthy, live } = countsToRestore(pod, replicas, isRepeat);
    const wasWell = isDownWithItsNode(pod, this.#cluster.nodes.get(pod.nodeName ?? ""), now);
    const wasUnstable = !wasWell && this.#isUnstableWhereItIs(pod, now);
    this.moves.set(workloadId, {
      workloadId,
      pool: pool.name,
      baseline: Math.max(baseline, healthy + extra),
      provenHealthy: Math.max(provenHealthy, healthy + extra + Number(wasWell)),
      size: Math.max(size, live + extra),
      revisions: new Set([...earlier.revisions, ...(pod.ready || wasWell ? [pod.revision] : [])]),
      evictedPods: [...others.slice(1 - MAX_EVICTED_PODS_KEPT), pod],
      unstablePodUids: new Set([...earlier.unstablePodUids, ...(wasUnstable ? [pod.uid] : [])]),
      evictions: earlier.evictions,
      lastAt,
      expiresAt: lastAt + pool.rollout.readyTimeout,
    });
  }
}
