/** Which pods have to leave a node, and when the node counts as drained. */
import type { ClusterView, NodeLoad } from "../../model/index/cluster-index.ts";
import type { VolumeAttachment, Node, Pod } from "../../model/cluster.ts";
import { needsPlace } from "../../model/node-pods.ts";
import { isFinished, isNodeBound } from "../../model/pods.ts";
import type { RolloutSettings } from "../../../config/schema/base-pool.ts";
import { completionWaitOf } from "./completion-waits.ts";
import { isSkipped } from "./pod-settings.ts";
import { goesWithServer } from "./returning-pods.ts";

export const mustLeave = (cluster: ClusterView, settings: RolloutSettings, pod: Pod, node: Node): boolean =>
  !isFinished(pod) && !isNodeBound(pod) && !isSkipped(settings, pod) && !goesWithServer(cluster, settings, pod, node);

/** Lists the volumes that must still detach. It leaves out those of pods that stay, since they never will. */
export function lingeringVolumes(
  cluster: ClusterView,
  node: Node,
  attachments: Iterable<VolumeAttachment>,
  stayingPods: Iterable<Pod>,
): string[] {
  const attached = [...attachments];
  if (attached.length === 0 && node.attachedVolumes.length === 0) return [];
  const kept = [...stayingPods].flatMap((pod) => cluster.storage.mountedBy(pod));
  const byAttachment = attached
    .filter(({ volumeName }) => !kept.some(({ name }) => name === volumeName))
    .map(({ name, volumeName }) => volumeName ?? name);
  if (byAttachment.length > 0) return byAttachment;
  return node.attachedVolumes.filter((name) => !kept.some(({ attachedAs }) => attachedAs === name));
}

/** A pod that is left to finish takes no room on another node meanwhile. */
export const needsPlaceNow = (cluster: ClusterView, settings: RolloutSettings, pod: Pod): boolean =>
  needsPlace(cluster, pod) && !completionWaitOf(settings, pod);

export interface LoadedNode {
  readonly node: Node;
  readonly load: NodeLoad;
}

/** Lists the pods that must leave a node, according to the cache. */
export function podsToMove(cluster: ClusterView, settings: RolloutSettings, { node, load }: LoadedNode): Pod[] {
  const pods: Pod[] = [];
  for (const pod of load.movable.keys()) if (mustLeave(cluster, settings, pod, node)) pods.push(pod);
  return pods;
}

/** Lists the volumes that still hold up a node whose pods have left, according to the cache. */
export function volumesToDetach(cluster: ClusterView, { node, load }: LoadedNode): string[] {
  const attachments = cluster.attachmentsOn(node.name);
  if (attachments.size === 0 && node.attachedVolumes.length === 0) return [];
  return lingeringVolumes(cluster, node, attachments, [...load.movable.keys(), ...load.nodeBound]);
}

export function isNodeEmpty(cluster: ClusterView, settings: RolloutSettings, loaded: LoadedNode): boolean {
  for (const pod of loaded.load.movable.keys()) if (mustLeave(cluster, settings, pod, loaded.node)) return false;
  return volumesToDetach(cluster, loaded).length === 0;
}
