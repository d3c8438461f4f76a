import type { Move, Outage, Refusal, Traffic } from "../decide/snapshot.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Budget, Pod } from "../model/cluster.ts";
import { isHealthy, isLive, isRecreated, workloadIdOf } from "../model/pods.ts";
import type { EvictionReply } from "../ports.ts";
import type { PoolSpec } from "../../config/schema/pool.ts";
import { PodHistoryLog } from "./pod-history.ts";
import { ReleasedPods } from "./released-pods.ts";

const MAX_DEPARTED_KEPT = 100;

const NO_MOVE: Omit<Move, "workloadId" | "pool"> = {
  ...{ baseline: 0, size: 0, evictions: 0, lastAt: 0, lapsesAt: 0 },
  ...{ revisions: new Set(), departed: [], unsteady: new Set() },
};

/** Remembers this run's evictions. */
export class TrafficLog implements Traffic {
  readonly evicted = new Map<string, Pod>();
  readonly refusals = new Map<string, Refusal>();
  readonly moves = new Map<string, Move>();
  readonly #cluster: ClusterView;
  readonly #unsettled = new Set<string>();
  /** Workloads that have yet to make up for the last pod that we sent away. */
  readonly #recovering = new Set<string>();
  readonly #releasedPods = new ReleasedPods();
  readonly released = this.#releasedPods.pools;
  readonly history = new PodHistoryLog();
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
    for (const { workloadId, baseline, size } of this.unsettled()) {
      const { healthy = 0, live = 0 } = this.#cluster.replicas.get(workloadId) ?? {};
      if (healthy >= baseline && live >= size && !evicting.has(workloadId)) this.#unsettled.delete(workloadId);
    }
  }

  *unsettled(): Iterable<Move> {
    for (const id of this.#unsettled) {
      const move = this.moves.get(id);
      if (move) yield move;
    }
  }

  /** A workload that has recovered may fail again. */
  saw(pod: Pod, isGone: boolean, now: number): void {
    const id = workloadIdOf(pod);
    if (this.moves.has(id)) this.#unsettled.add(id);
    this.#seenAt = now;
    this.#releasedPods.saw(pod, isGone);
    if (!this.history.saw(pod, isGone, now)) return;
    const outage = this.outages.get(id);
    if (outage && outage.until === undefined) this.outages.set(id, { ...outage, until: now });
    const move = this.#recovering.has(id) ? this.moves.get(id) : undefined;
    if (move && now < move.lapsesAt) this.recoveredAt = now;
    if (move && (this.#cluster.replicas.get(id)?.healthy ?? 0) >= move.baseline) this.#recovering.delete(id);
  }

  isStillLive(uid: string): boolean {
    const pod = this.#cluster.pods.get(uid);
    return pod !== undefined && isLive(pod);
  }

  /** When a pool is taken on, with the moves that an earlier run had begun. */
  adopt(moves: readonly Move[]): void {
    for (const { id, pods } of this.#cluster.replicas.values()) {
      if (this.healthyBefore.has(id) || !pods.values().some(isRecreated)) continue;
      this.healthyBefore.set(
        id,
        this.#healthyPodsOf(id).filter((pod) => !this.history.isUnsteady(pod, this.#seenAt)).length,
      );
    }
    for (const move of moves.filter(({ workloadId }) => !this.moves.has(workloadId))) {
      const { workloadId: id, baseline, lastAt } = move;
      const healthy = this.#healthyPodsOf(id);
      this.moves.set(id, move);
      this.#unsettled.add(id);
      if (healthy.length < baseline) this.#recovering.add(id);
      if (healthy.length === 0 && baseline > 0) this.outages.set(id, { since: 0, until: undefined });
      for (const pod of healthy)
        this.recoveredAt = Math.max(this.recoveredAt, Math.min(lastAt, this.history.readySince(pod)));
    }
  }

  #healthyPodsOf(workloadId: string): Pod[] {
    return [...(this.#cluster.replicas.get(workloadId)?.pods ?? [])].filter(isHealthy);
  }

  /** Before the request goes out, so that the next decision counts it. */
  sending(pod: Pod, pool: PoolSpec, now: number): void {
    this.evicted.set(pod.uid, pod);
    this.#disturb(pod, pool, now, 0);
  }

  releasing(pod: Pod, pool: PoolSpec, now: number): void {
    this.#releasedPods.wrote(pod, pool.name);
    this.#disturb(pod, pool, now, 1);
    this.#count(pod);
  }

  returned(pod: Pod): void {
    this.#releasedPods.wrote(pod, undefined);
  }

  unreleased({ uid }: Pod): void {
    this.#releasedPods.unsent(uid, this.#cluster.pods.get(uid));
  }

  /** With no reply, the request may or may not have arrived. */
  unsent(pod: Pod): void {
    this.evicted.delete(pod.uid);
  }

  replied(pod: Pod, reply: EvictionReply, budget: Budget | undefined, now: number): void {
    if (reply.kind === "refused") {
      const count = (this.refusals.get(pod.uid)?.count ?? 0) + 1;
      this.refusals.set(pod.uid, { ...reply, at: now, count, budgetVersion: budget?.resourceVersion });
      this.evicted.delete(pod.uid);
      return;
    }
    this.refusals.delete(pod.uid);
    this.#restartClock(pod, now);
    const id = workloadIdOf(pod);
    if (pod.ready && isRecreated(pod) && this.#healthyPodsOf(id).every(({ uid }) => uid === pod.uid)) {
      this.outages.set(id, { since: now, until: undefined });
    }
    // The successor of a released pod is Ready already.
    if (pod.releasedFor === undefined) this.#count(pod);
  }

  /** An eviction that was refused at first has only now happened. */
  #restartClock(pod: Pod, now: number): void {
    const move = this.moves.get(workloadIdOf(pod));
    if (move) this.moves.set(move.workloadId, { ...move, lastAt: now, lapsesAt: now + move.lapsesAt - move.lastAt });
  }

  #count(pod: Pod): void {
    const move = this.moves.get(workloadIdOf(pod));
    if (!move) return;
    this.moves.set(move.workloadId, { ...move, evictions: move.evictions + 1 });
    this.#recovering.add(move.workloadId);
  }

  /** Then it may only have lacked the workload that our move had down, which says nothing of its own health. */
  #fellIllInOutage(pod: Pod): boolean {
    const { firstAt = -Infinity } = this.history.setbacks.get(pod.uid) ?? {};
    return this.outages
      .entries()
      .some(([id, { since, until = Infinity }]) => id !== workloadIdOf(pod) && since <= firstAt && firstAt <= until);
  }

  #disturb(pod: Pod, pool: PoolSpec, now: number, extra: number): void {
    const workloadId = workloadIdOf(pod);
    const replicas = this.#cluster.replicas.get(workloadId);
    if (!replicas || !isRecreated(pod)) return;
    this.#unsettled.add(workloadId);
    const earlier = this.moves.get(workloadId) ?? NO_MOVE;
    const others = earlier.departed.filter(({ uid }) => uid !== pod.uid);
    const isRepeat = this.refusals.has(pod.uid) && others.length < earlier.departed.length;
    const lastAt = isRepeat ? earlier.lastAt : now;
    // Its owner may have scaled it since.
    const { baseline, size } = isRepeat || now < earlier.lapsesAt ? earlier : NO_MOVE;
    // The pods of a node that is not Ready read as unready, however well they run.
    const isHeard = this.#cluster.nodes.get(pod.nodeName ?? "")?.ready;
    const isUnsteady = isHeard && (!pod.ready || this.history.isUnsteady(pod, now)) && !this.#fellIllInOutage(pod);
    this.moves.set(workloadId, {
      workloadId,
      pool: pool.name,
      baseline: Math.max(baseline, replicas.healthy + extra),
      size: Math.max(size, replicas.live + extra),
      revisions: new Set([...earlier.revisions, ...(pod.ready ? [pod.revision] : [])]),
      departed: [...others.slice(1 - MAX_DEPARTED_KEPT), pod],
      unsteady: new Set([...earlier.unsteady, ...(isUnsteady ? [pod.uid] : [])]),
      evictions: earlier.evictions,
      lastAt,
      lapsesAt: lastAt + pool.rollout.readyTimeout,
    });
  }
}
