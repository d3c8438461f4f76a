import type { Pod } from "../model/cluster.ts";
import { isLive } from "../model/pods.ts";

/** Tracks the pods that are released from their ReplicaSets, by the watch and by writes that it has yet to show. */
export class ReleasedPods {
  /** Maps each pod's UID to the pool that it is released for. */
  readonly pools = new Map<string, string>();
  /** UIDs of the pods on which the watch has yet to show our write. */
  readonly #pendingWrites = new Set<string>();

  /** With no pool, the pod is returned to its ReplicaSet. */
  expectWrite({ uid }: Pod, pool: string | undefined): void {
    this.#set(uid, pool);
    this.#pendingWrites.add(uid);
  }

  /** With no reply, only the watch can tell what became of the write. */
  cancelWrite(uid: string, observed: Pod | undefined): void {
    this.#pendingWrites.delete(uid);
    this.#set(uid, observed?.releasedFor);
  }

  observe(pod: Pod, isGone: boolean): void {
    const { uid, releasedFor } = pod;
    const isOver = isGone || !isLive(pod);
    if (isOver || releasedFor === this.pools.get(uid)) this.#pendingWrites.delete(uid);
    if (!this.#pendingWrites.has(uid)) this.#set(uid, isOver ? undefined : releasedFor);
  }

  #set(uid: string, pool: string | undefined): void {
    if (pool === undefined) this.pools.delete(uid);
    else this.pools.set(uid, pool);
  }
}
