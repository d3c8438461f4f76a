import type { Move, Refusal, Traffic } from "../decide/snapshot.ts";
import type { ClusterView } from "../index/cluster-index.ts";
import type { Budget, Pod } from "../model/cluster.ts";
import { isLive, isNodeBound, isRecreated, workloadIdOf } from "../model/pods.ts";
import type { EvictionReply } from "../ports.ts";
import type { PoolSpec } from "../spec/pool.ts";
import { CrashLoops } from "./crash-loops.ts";

const MAX_DEPARTED_KEPT = 100;

/** Remembers this run's evictions. */
export class TrafficLog implements Traffic {
  readonly evicted = new Map<string, Pod>();
  readonly refusals = new Map<string, Refusal>();
  readonly moves = new Map<string, Move>();
  readonly #cluster: ClusterView;
  readonly #unsettled = new Set<string>();
  readonly #crashLoops = new CrashLoops();
  readonly loopingUntil = this.#crashLoops.until;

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
    if (this.moves.has(id) || isNodeBound(pod)) this.#crashLoops.saw(pod, isGone, now);
  }

  isStillLive(uid: string): boolean {
    const pod = this.#cluster.pods.get(uid);
    return pod !== undefined && isLive(pod);
  }

  adopt(moves: readonly Move[]): void {
    for (const move of moves.filter(({ workloadId }) => !this.moves.has(workloadId))) {
      this.moves.set(move.workloadId, move);
      this.#unsettled.add(move.workloadId);
    }
  }

  /** Before the request goes out, so that the next decision counts it. */
  sending(pod: Pod, pool: PoolSpec, now: number): void {
    this.evicted.set(pod.uid, pod);
    this.#disturb(pod, pool, now, 0);
  }

  surging(pod: Pod, pool: PoolSpec, now: number): void {
    this.#disturb(pod, pool, now, 1);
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
    const move = this.moves.get(workloadIdOf(pod));
    if (move) this.moves.set(move.workloadId, { ...move, evictions: move.evictions + 1 });
  }

  #disturb(pod: Pod, pool: PoolSpec, now: number, extra: number): void {
    const workloadId = workloadIdOf(pod);
    const replicas = this.#cluster.replicas.get(workloadId);
    if (!replicas || !isRecreated(pod)) return;
    this.#unsettled.add(workloadId);
    const earlier = this.moves.get(workloadId);
    const { departed = [], revisions = [], evictions = 0 } = earlier ?? {};
    // Its owner may have scaled it since.
    const { baseline = 0, size = 0 } = earlier && now < earlier.lapsesAt ? earlier : {};
    this.moves.set(workloadId, {
      workloadId,
      pool: pool.name,
      baseline: Math.max(baseline, replicas.healthy + extra),
      size: Math.max(size, replicas.live + extra),
      revisions: new Set([...revisions, ...(pod.ready ? [pod.revision] : [])]),
      departed: [...departed.filter(({ uid }) => uid !== pod.uid).slice(1 - MAX_DEPARTED_KEPT), pod],
      evictions,
      lastAt: now,
      lapsesAt: now + pool.rollout.readyTimeout,
    });
  }
}
