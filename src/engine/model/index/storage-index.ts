import { HOOK_LABEL } from "../node-state.ts";
import type { Pod, Volume } from "../cluster.ts";
import { isNodeBound } from "../pods.ts";
import { mayBeLocal } from "../topology.ts";
import { Multimap } from "../../../lib/multimap.ts";

const claimIds = ({ namespace }: Pod, names: readonly string[]): string[] =>
  names.map((name) => `${namespace}/${name}`);

export type StorageView = Omit<StorageIndex, "setVolume" | "togglePod" | "recordPodData">;

/** Tracks which pods use which volumes, and which of them may keep data on a node. */
export class StorageIndex {
  readonly #volumes = new Map<string, Volume>();
  readonly #volumesByClaim = new Multimap<Volume>();
  readonly #podsByClaim = new Multimap<Pod>();
  readonly #possiblyLocal = new Set<Volume>();
  readonly #hostWriters = new Map<string, Pod>();
  /** A claim stays here until its volume is released, which is a while after its pod has finished or gone. */
  readonly #ephemeralClaims = new Set<string>();

  get possiblyLocal(): ReadonlySet<Volume> {
    return this.#possiblyLocal;
  }

  /** By UID, the pods that write to a host directory, other than mirror, DaemonSet and hook pods. */
  get hostWriters(): ReadonlyMap<string, Pod> {
    return this.#hostWriters;
  }

  volumesOf(pod: Pod): Volume[] {
    return claimIds(pod, pod.claims).flatMap((claim) => [...this.#volumesByClaim.get(claim)]);
  }

  /** Unlike `volumesOf`, this includes the volumes that are deleted with the pod. */
  mountedBy(pod: Pod): Volume[] {
    if (pod.claims.length + pod.ephemeralClaims.length === 0) return [];
    const names = new Set([...pod.claims, ...pod.ephemeralClaims]);
    return claimIds(pod, [...names]).flatMap((claim) => [...this.#volumesByClaim.get(claim)]);
  }

  usersOf({ claim }: Volume): ReadonlySet<Pod> {
    return claim === undefined ? new Set() : this.#podsByClaim.get(claim);
  }

  isEphemeral({ claim }: Volume): boolean {
    return claim !== undefined && this.#ephemeralClaims.has(claim);
  }

  setVolume(volume: Volume, present: boolean): void {
    const known = this.#volumes.get(volume.name);
    if (known?.claim) {
      this.#volumesByClaim.delete(known.claim, known);
      this.#possiblyLocal.delete(known);
      if (!present || volume.claim !== known.claim) this.#ephemeralClaims.delete(known.claim);
    }
    this.#volumes.delete(volume.name);
    if (!present) return;
    this.#volumes.set(volume.name, volume);
    if (volume.claim) this.#volumesByClaim.add(volume.claim, volume);
    if (mayBeLocal(volume)) this.#possiblyLocal.add(volume);
  }

  /** Records the data that a pod keeps on its node. Unlike `togglePod`, this is called for finished pods too. */
  recordPodData(pod: Pod, present: boolean): void {
    if (present) for (const claim of claimIds(pod, pod.ephemeralClaims)) this.#ephemeralClaims.add(claim);
    if (present && writesToHost(pod)) this.#hostWriters.set(pod.uid, pod);
    else this.#hostWriters.delete(pod.uid);
  }

  togglePod(pod: Pod, present: boolean): void {
    for (const claim of claimIds(pod, pod.claims)) this.#podsByClaim.toggle(claim, pod, present);
  }
}

/** A finished pod counts too, because what a nightly backup wrote is still on the node. */
export const writesToHost = (pod: Pod): boolean =>
  pod.hostDirectories.length > 0 && !isNodeBound(pod) && !(HOOK_LABEL in pod.labels);
