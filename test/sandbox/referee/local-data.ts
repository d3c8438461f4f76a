import type { DataLoss } from "./record.ts";
import { matchesTerm } from "./selectors.ts";
import type { Entry, NodeFacts, PodFacts, VolumeFacts } from "./timeline.ts";

/** What pods have written on one server's disk. */
interface Disk {
  node: NodeFacts;
  /** By workload. */
  readonly directories: Map<string, readonly string[]>;
  readonly mountedClaims: Set<string>;
}

const reaches = ({ nodeTerms }: VolumeFacts, node: NodeFacts): boolean =>
  nodeTerms.some((term) => matchesTerm(term, node));

/** Replays where data was kept, and notes what went with each server that was removed or rebuilt. */
export class LocalDataReplay {
  readonly lost: DataLoss[] = [];
  /** By server id. A disk outlives its Node, and the pods that wrote to it. */
  readonly #disks = new Map<string, Disk>();
  readonly #serverByNode = new Map<string, string>();
  readonly #removedServers = new Set<string>();
  /** A volume stays here when its claim is deleted, since deleting a claim is just another way to lose its data. */
  readonly #volumes = new Map<string, VolumeFacts>();
  readonly #lostVolumes = new Set<string>();
  readonly #ephemeralClaims = new Set<string>();

  constructor(initial: readonly Entry[]) {
    for (const entry of initial) if (entry.kind !== "pod") this.apply(entry);
    for (const entry of initial) if (entry.kind === "pod") this.apply(entry);
  }

  apply(entry: Entry): void {
    if (entry.kind === "node") this.#nodeChanged(entry.node);
    else if (entry.kind === "pod") this.#podChanged(entry.pod);
    else if (entry.kind === "power-off") this.#poweredOff(entry);
    else if (entry.kind === "claim" && entry.ephemeral) this.#ephemeralClaims.add(entry.id);
    else if (entry.kind === "volume" && entry.volume.bound && entry.volume.local) {
      this.#volumes.set(entry.volume.name, entry.volume);
    }
  }

  #nodeChanged(node: NodeFacts): void {
    if (this.#removedServers.has(node.serverId)) return;
    this.#serverByNode.set(node.name, node.serverId);
    const disk = this.#disks.get(node.serverId);
    if (disk) disk.node = node;
    else this.#disks.set(node.serverId, { node, directories: new Map(), mountedClaims: new Set() });
  }

  #podChanged({ node = "", resident, running, workload, dataDirectories, claims }: PodFacts): void {
    const disk = this.#disks.get(this.#serverByNode.get(node) ?? "");
    if (!disk || resident || !running) return;
    if (dataDirectories.length > 0) disk.directories.set(workload, dataDirectories);
    for (const claim of claims) disk.mountedClaims.add(claim);
  }

  #poweredOff({ serverId, node, cause, atMs }: Entry & { kind: "power-off" }): void {
    const disk = this.#disks.get(serverId);
    if (!disk || (cause !== "server removed" && cause !== "server rebuilt")) return;
    this.#disks.delete(serverId);
    if (cause === "server removed") this.#removedServers.add(serverId);
    for (const volume of this.#volumes.values()) {
      if (this.#ephemeralClaims.has(volume.claim) || !this.#wasAloneOn(disk, volume)) continue;
      if (volume.nodeTerms.length > 0) this.#lostVolumes.add(volume.name);
      this.lost.push({ id: volume.claim, node, cause, atMs });
    }
    for (const [id, directories] of disk.directories) this.lost.push({ id, directories, node, cause, atMs });
  }

  /** A hostPath volume that names no node has its data wherever a pod has mounted it. */
  #wasAloneOn(disk: Disk, volume: VolumeFacts): boolean {
    if (volume.nodeTerms.length === 0) return disk.mountedClaims.has(volume.claim);
    if (this.#lostVolumes.has(volume.name) || !reaches(volume, disk.node)) return false;
    return !this.#disks.values().some(({ node }) => reaches(volume, node));
  }
}
