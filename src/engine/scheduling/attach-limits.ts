/**
 * Follows kube-scheduler's NodeVolumeLimits filter, which counts each CSI volume once for its node:
 * https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/scheduler/framework/plugins/nodevolumelimits/csi.go
 */
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Pod, Volume } from "../model/cluster.ts";
import type { CandidateNode } from "./node-list.ts";
import { getOrCompute } from "../../lib/memo.ts";
import { Multimap } from "../../lib/multimap.ts";

export type CsiVolume = Volume & { readonly driver: string };

export const csiVolumesOf = (cluster: ClusterView, pod: Pod): CsiVolume[] =>
  cluster.storage.mountedBy(pod).filter((volume): volume is CsiVolume => volume.driver !== undefined);

/** Tracks the volumes that are attached to each candidate node, or soon will be. */
export class AttachLimits {
  readonly #cluster: ClusterView;
  /** The names of each node's volumes, by driver. */
  readonly #attached = new Map<CandidateNode, Multimap<string>>();

  constructor(cluster: ClusterView) {
    this.#cluster = cluster;
  }

  /** Returns a driver whose limit on this node the volumes would exceed. */
  exceededDriver(volumes: readonly CsiVolume[], candidate: CandidateNode): string | undefined {
    if (volumes.length === 0) return undefined;
    const limits = candidate.node.attachLimits ?? this.#cluster.attachLimitsOn(candidate.node.name);
    return volumes.find(({ driver }) => {
      const limit = limits?.[driver];
      if (limit === undefined) return false;
      const attached = this.#attachedTo(candidate).get(driver);
      const added = volumes.filter((volume) => volume.driver === driver && !attached.has(volume.name));
      return added.length > 0 && attached.size + added.length > limit;
    })?.driver;
  }

  take(volumes: readonly CsiVolume[], candidate: CandidateNode): void {
    for (const { driver, name } of volumes) this.#attachedTo(candidate).add(driver, name);
  }

  #attachedTo(candidate: CandidateNode): Multimap<string> {
    return getOrCompute(this.#attached, candidate, () => {
      const attached = new Multimap<string>();
      if (candidate.daemonSets) return attached;
      const { movable, nodeBound } = candidate.load;
      for (const pod of [...movable.keys(), ...nodeBound])
        for (const { driver, name } of csiVolumesOf(this.#cluster, pod)) attached.add(driver, name);
      for (const { driver, volumeName } of this.#cluster.attachmentsOn(candidate.node.name))
        if (volumeName !== undefined) attached.add(driver, volumeName);
      return attached;
    });
  }
}
