/** What a new or restarted node must show before it counts as working. Pools, guards and stack updates all ask here. */
import type { Reason } from "../../lib/reasons.ts";
import type { Member } from "./cloud.ts";
import type { Node, Pod, Workload } from "./cluster.ts";
import { isHealthy, podId } from "./pods.ts";
import { isStartupTaint } from "./well-known.ts";

export interface NotReadyReason {
  readonly reason: Reason;
  /** This completes the sentence "The node is not ready, as…". */
  readonly text: string;
  readonly pod?: Pod | undefined;
}

export interface ServerAndNode {
  readonly member: Member;
  readonly node: Node | undefined;
}

/** Says why a server that is off, or has no Ready Node, is down. */
export function describeDown({ member, node }: ServerAndNode): string {
  if (member.status === "off") return "its server is off";
  if (member.status === "failed") return `its server has failed (${member.fault ?? "the cloud gives no reason"})`;
  if (member.status === "building") return "its server is still building";
  if (!node) return "it has not joined the cluster";
  return `it is not Ready${node.badConditions.length > 0 ? ` (${node.badConditions.join("; ")})` : ""}`;
}

function downReasonOf({ member, node }: ServerAndNode): Reason {
  if (member.status === "off") return "NodeUnreachable";
  if (member.status === "failed") return "ServerCreateFailed";
  if (member.status === "building") return "ServerProvisioning";
  return node ? "NodeNotReady" : "NodeNotRegistered";
}

export const downCheckOf = (server: ServerAndNode): NotReadyReason => ({
  reason: downReasonOf(server),
  text: describeDown(server),
});

/** A Node goes on saying Ready for a while after its server has stopped, so only a new boot id proves a restart. */
export const hasRestartedSince = (node: Node | undefined, earlierBootId: string | undefined): boolean =>
  node?.bootId !== undefined && node.bootId !== earlierBootId;

export function checkStartupTaints({ taints }: Pick<Node, "taints">): NotReadyReason | undefined {
  const taint = taints.find(isStartupTaint);
  return taint && { reason: "NodeNotReady", text: `it still has the taint ${taint.key}` };
}

export interface DaemonSetsOnNode {
  readonly expected: readonly Pick<Workload, "id">[];
  /** The unfinished pods on the node. */
  readonly pods: readonly Pod[];
  /** Whether the DaemonSet was already broken before the node was changed. */
  readonly wasBroken: (daemonSetId: string) => boolean;
  /** The DaemonSet's pods on the nodes that are in service. */
  readonly podsInService: (daemonSetId: string) => readonly Pod[];
}

/** Each DaemonSet needs a Ready pod on the node. One that works on no node in service says nothing about this node. */
export function checkDaemonSets(daemonSets: DaemonSetsOnNode): NotReadyReason | undefined {
  for (const { id } of daemonSets.expected) {
    const own = daemonSets.pods.filter(({ owner }) => owner?.id === id);
    if (own.some(isHealthy) || daemonSets.wasBroken(id)) continue;
    const others = daemonSets.podsInService(id);
    if (others.length > 0 && !others.some(isHealthy)) continue;
    const [pod] = own;
    if (!pod) return { reason: "NodeAddonsNotReady", text: `${id} has no pod on it` };
    const cause = pod.notRunningReason ? ` (${pod.notRunningReason})` : "";
    return { reason: "NodeAddonsNotReady", text: `pod ${podId(pod)} of ${id} is not Ready${cause}`, pod };
  }
  return undefined;
}
