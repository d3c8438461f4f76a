/**
 * Pods on one node can share a ReadWriteOnce volume. It reaches another node only when the last of them has left, so
 * one that went ahead of the others would be down until then.
 */
import type { Pod, Volume } from "../../model/cluster.ts";
import type { ClusterView } from "../../model/index/cluster-index.ts";
import { runsOnce } from "../../model/pod-kinds.ts";
import { isLive, workloadIdOf } from "../../model/pods.ts";
import type { Snapshot } from "../snapshot.ts";
import type { NodeSets } from "./node-sets.ts";

const singleNodeVolumesOf = (cluster: ClusterView, pod: Pod): Volume[] =>
  cluster.volumesOf(pod).filter(({ shared, attachedAs }) => !shared && attachedAs !== undefined);

const otherUsersOf = (cluster: ClusterView, pod: Pod): Pod[] =>
  singleNodeVolumesOf(cluster, pod)
    .flatMap((volume) => [...cluster.storage.usersOf(volume)])
    .filter((other) => other.uid !== pod.uid && isLive(other));

/** Maps each pod that shares a volume on its node to all that must leave with it, itself among them. */
export function podsSharingVolumes(cluster: ClusterView, pods: readonly Pod[]): Map<Pod, readonly Pod[]> {
  const withClaims = new Set(pods.filter((pod) => pod.claims.length > 0 && isLive(pod)));
  const sharing = new Map<Pod, readonly Pod[]>();
  for (const first of withClaims) {
    if (sharing.has(first)) continue;
    const reached = new Set([first]);
    // The loop also sees the pods that it adds to the set.
    for (const pod of reached) {
      const neighbours = otherUsersOf(cluster, pod).filter(
        (other) => withClaims.has(other) && other.nodeName === pod.nodeName,
      );
      for (const other of neighbours) reached.add(other);
    }
    const together = [...reached];
    if (together.length > 1) for (const pod of together) sharing.set(pod, together);
  }
  return sharing;
}

/** Tells whether a moved pod is down until this one lets go of a volume, as after an eviction that was refused. */
export function holdsVolumeOfMovedPod({ cluster, expectations }: Snapshot, { added }: NodeSets, pod: Pod): boolean {
  if (pod.claims.length === 0) return false;
  const isMoved = (other: Pod): boolean =>
    added.has(other.nodeName ?? "") || expectations.moves.has(workloadIdOf(other));
  return otherUsersOf(cluster, pod).some(
    (other) => other.nodeName !== pod.nodeName && !runsOnce(other) && isMoved(other),
  );
}
