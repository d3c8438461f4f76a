/** What a drain does with each pod, and when a node counts as drained. */
import type { ClusterView } from "../../model/index/cluster-index.ts";
import { nodeStateOf } from "../../model/node-state.ts";
import { type VolumeAttachment, DRAIN_ANNOTATIONS, type Node, type Pod } from "../../model/cluster.ts";
import { isFinished, isMatchedBy, isNodeBound } from "../../model/pods.ts";
import { tolerates } from "../../model/selectors.ts";
import { parseDuration } from "../../../lib/parse-duration.ts";
import type { RolloutSettings } from "../../../config/schema/base-pool.ts";
import { CORDON_TAINT } from "../../model/well-known.ts";

const CAPI_DRAIN_LABEL = "cluster.x-k8s.io/drain";

type DrainRule = RolloutSettings["drainRules"][number];

const ruleFor = ({ drainRules }: RolloutSettings, pod: Pod): DrainRule | undefined =>
  drainRules.find((rule) => isMatchedBy(rule, pod));

/** A skipped pod is never evicted, and stays on its node until the server goes. */
export function isSkipped(settings: RolloutSettings, pod: Pod): boolean {
  const action = ruleFor(settings, pod)?.action;
  return action ? action === "skip" : pod.labels[CAPI_DRAIN_LABEL] === "skip";
}

export const drainOrderOf = (settings: RolloutSettings, pod: Pod): number => ruleFor(settings, pod)?.order ?? 0;

/** Such a pod's replacement may be scheduled on the very node that the pod left. */
export const ignoresCordons = ({ constraints }: Pod): boolean =>
  tolerates(constraints.tolerations, CORDON_TAINT) && constraints.tolerations.some(({ key }) => !key);

/** A pod that is newer than the drain either tolerates the cordon or was bound to the node without the scheduler. */
export function cameDuringDrain({ createdAt }: Pod, node: Node): boolean {
  const nodeState = nodeStateOf(node);
  return (nodeState?.step === "draining" || nodeState?.step === "drained") && createdAt > nodeState.since;
}

export const mayEvictOwnerless = (settings: RolloutSettings, pod: Pod): boolean =>
  settings.evictOwnerless || pod.annotations[DRAIN_ANNOTATIONS.safeToEvict] === "true";

export interface CompletionWait {
  /** Completes "it is left to finish, as…". */
  readonly reason: string;
  readonly until?: number;
}

/** Returns why this pod is left to finish by itself, if it is. */
export function completionWaitOf(settings: RolloutSettings, pod: Pod): CompletionWait | undefined {
  const action = ruleFor(settings, pod)?.action;
  if (action) return action === "wait" ? { reason: "a drain rule says to wait" } : undefined;
  const { safeToEvict, doNotDisrupt } = DRAIN_ANNOTATIONS;
  const safe = pod.annotations[safeToEvict];
  const protection = pod.annotations[doNotDisrupt];
  if (safe === "false") return { reason: `it has ${safeToEvict}: false` };
  if (protection === "true") return { reason: `it has ${doNotDisrupt}: true` };
  const span = protection === undefined ? undefined : parseDuration(protection);
  if (span) return { reason: `it has ${doNotDisrupt}: ${protection ?? ""}`, until: pod.createdAt + span };
  if (pod.labels[CAPI_DRAIN_LABEL] === "wait-completed")
    return { reason: `it has ${CAPI_DRAIN_LABEL}: wait-completed` };
  return pod.owner?.kind === "Job" && safe !== "true" ? { reason: `it belongs to ${pod.owner.id}` } : undefined;
}

export const mustLeave = (settings: RolloutSettings, pod: Pod): boolean =>
  !isFinished(pod) && !isNodeBound(pod) && !isSkipped(settings, pod);

/** Lists the volumes that must still detach. It leaves out those of pods that stay, since they never will. */
export function lingeringVolumes(
  cluster: ClusterView,
  node: Node,
  attachments: Iterable<VolumeAttachment>,
  stayingPods: Iterable<Pod>,
): string[] {
  const attached = [...attachments];
  if (attached.length === 0 && node.attachedVolumes.length === 0) return [];
  const kept = [...stayingPods].flatMap((pod) => cluster.volumesOf(pod));
  const byAttachment = attached
    .filter(({ volumeName }) => !kept.some(({ name }) => name === volumeName))
    .map(({ name, volumeName }) => volumeName ?? name);
  if (byAttachment.length > 0) return byAttachment;
  return node.attachedVolumes.filter((name) => !kept.some(({ attachedAs }) => attachedAs === name));
}

/** Lists the pods that must leave a node, according to the cache. */
export const podsToMove = (cluster: ClusterView, settings: RolloutSettings, node: Node): Pod[] =>
  [...cluster.loadOf(node.name).movable.keys()].filter((pod) => !isSkipped(settings, pod));

/** Lists the volumes that still hold up a node whose pods have left, according to the cache. */
export function volumesToDetach(cluster: ClusterView, node: Node): string[] {
  const attachments = cluster.attachmentsOn(node.name);
  if (attachments.size === 0 && node.attachedVolumes.length === 0) return [];
  const { movable, nodeBound } = cluster.loadOf(node.name);
  return lingeringVolumes(cluster, node, attachments, [...movable.keys(), ...nodeBound]);
}

export function isNodeEmpty(cluster: ClusterView, settings: RolloutSettings, node: Node): boolean {
  for (const pod of cluster.loadOf(node.name).movable.keys()) if (!isSkipped(settings, pod)) return false;
  return volumesToDetach(cluster, node).length === 0;
}
