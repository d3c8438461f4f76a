/**
 * Pods on one node can share a ReadWriteOnce volume. It reaches another node only when the last of them has left, so
 * one that went ahead of the others would be down until then.
 */
import type { Pod, Volume } from "../../model/cluster.ts";
import type { ClusterView } from "../../model/index/cluster-index.ts";
import { runsOnce } from "../../model/pod-kinds.ts";
import { isLive, workloadIdOf } from "../../model/pods.ts";
import type { PoolContext } from "../pool-context.ts";

/** A driver that attaches nothing, as for NFS, lets several nodes mount a volume whatever its access mode. */
function singleNodeVolumesOf(cluster: ClusterView, pod: Pod): Volume[] {
  const attached = cluster.nodes.get(pod.nodeName ?? "")?.attachedVolumes ?? [];
  return cluster.volumesOf(pod).filter(({ shared, attachedAs = "" }) => !shared && attached.includes(attachedAs));
}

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

/**
 * Tells whether a moved pod is down until this one lets go of a volume, as after an eviction that was refused. A
 * workload that lacked a pod before the rollout does not count, since that pod may have waited all along.
 */
export function holdsVolumeOfMovedPod({ snapshot, operation }: PoolContext, pod: Pod): boolean {
  if (pod.claims.length === 0) return false;
  const wasMovedWhole = (id: string): boolean =>
    snapshot.expectations.moves.has(id) && operation.degraded[id] === undefined;
  return otherUsersOf(snapshot.cluster, pod).some(
    (other) =>
      !other.ready && other.nodeName !== pod.nodeName && !runsOnce(other) && wasMovedWhole(workloadIdOf(other)),
  );
}
