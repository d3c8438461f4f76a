/** What the cloud and the cluster say of a guard's target. */
import { nodeStateOf } from "../../engine/model/node-state.ts";
import type { Group, Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { checkStartupTaints, downCheckOf, type NotReadyReason } from "../../engine/model/node-readiness.ts";
import { nodeOfServer } from "../../engine/model/server-node-match.ts";
import { OUT_OF_SERVICE_TAINT } from "../../engine/model/well-known.ts";
import type { Reason } from "../../lib/reasons.ts";
import type { DaemonSetWaits } from "./daemonset-reader.ts";
import { journalOf } from "../resolve-template.ts";
import type { NodesAndJournals } from "../connection/cluster-reader.ts";
import { isGuardName } from "./requests.ts";

export type TargetServers = Pick<Group, "size" | "members">;

export interface Wait {
  readonly reason: Reason;
  /** This completes the sentence "Waiting for…". */
  readonly text: string;
}

export const nodesOfTarget = ({ members }: Pick<TargetServers, "members">, nodes: readonly Node[]): Node[] =>
  members.flatMap(({ id }) => nodeOfServer(id, nodes) ?? []);

function checkServer(
  member: Member,
  node: Node | undefined,
  daemonSetWaits: DaemonSetWaits,
): NotReadyReason | undefined {
  // The owner of a server may switch it off or delete it, and no wait would bring it back.
  if (member.status === "off" || member.status === "deleting") return undefined;
  if (member.status === "failed" || !node?.ready) return downCheckOf({ member, node });
  // An out-of-service taint that a drain has set comes off only after this check.
  const taints = node.taints.filter(({ key }) => key !== OUT_OF_SERVICE_TAINT.key || !nodeStateOf(node)?.outOfService);
  return checkStartupTaints({ taints }) ?? daemonSetWaits.get(node.name);
}

/** Returns the first thing that keeps these servers from taking pods. */
export function readinessWaitOf(
  { size, members }: TargetServers,
  nodes: readonly Node[],
  daemonSetWaits: DaemonSetWaits,
): Wait | undefined {
  for (const member of members) {
    const failed = checkServer(member, nodeOfServer(member.id, nodes), daemonSetWaits);
    if (failed) return { reason: failed.reason, text: `${member.name} to be a Ready node (${failed.text})` };
  }
  if (members.length >= size) return undefined;
  return { reason: "ServerProvisioning", text: `${size - members.length} of ${size} servers to appear` };
}

/** A server that reuses a name takes over the old Node with its cordon, so the node state may be another guard's. */
export const guardsWithNodeState = (servers: TargetServers, nodes: readonly Node[]): string[] =>
  nodesOfTarget(servers, nodes)
    .flatMap((node) => nodeStateOf(node)?.pool ?? [])
    .filter(isGuardName);

export const hasLeftoverState = (guard: string, { nodes, journals }: NodesAndJournals): boolean =>
  journals.has(guard) || nodes.some((node) => nodeStateOf(node)?.pool === guard);

/** The pool that has adopted a node group. */
export const poolOwning = (group: string, { journals }: NodesAndJournals): string | undefined =>
  journals
    .keys()
    .filter((pool) => !isGuardName(pool))
    .find((pool) => journalOf(pool, journals)?.generations.some((generation) => generation.group === group));
