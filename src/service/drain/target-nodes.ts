/** What the cloud and the cluster say of a guard's target. Pure. */
import { nodeStateOf } from "../../engine/model/node-state.ts";
import type { Group, Member } from "../../engine/model/cloud.ts";
import type { Node, Taint } from "../../engine/model/cluster.ts";
import { journalOf } from "../resolve-template.ts";
import type { NodesAndJournals } from "../connection/cluster-reader.ts";
import { isGuardName } from "./requests.ts";

export type TargetServers = Pick<Group, "size" | "members">;

export const nodeOf = ({ id }: Member, nodes: readonly Node[]): Node | undefined =>
  nodes.find(({ serverId, machineId }) => serverId === id || machineId === id);

const isStartupTaint = ({ key }: Taint): boolean => /\/(not-ready|uninitialized|agent-not-ready)$/.test(key);

function notReadyReason(member: Member, node: Node | undefined): string | undefined {
  if (member.status === "off" || member.status === "deleting") return undefined;
  if (member.status === "failed") return `its server has failed: ${member.fault ?? "the cloud gives no reason"}`;
  if (!node) return member.status === "building" ? "its server is still building" : "it has not joined the cluster";
  if (!node.ready) return node.badConditions.join("; ") || "it is not Ready";
  const taint = node.taints.find(isStartupTaint);
  return taint && `it still has the taint ${taint.key}`;
}

/** What keeps these servers from taking pods, as the end of "waiting for…". Undefined if nothing does. */
export function describeReadinessWait({ size, members }: TargetServers, nodes: readonly Node[]): string | undefined {
  for (const member of members) {
    const reason = notReadyReason(member, nodeOf(member, nodes));
    if (reason) return `${member.name} to be a Ready node (${reason})`;
  }
  return members.length < size ? `${size - members.length} of ${size} servers to appear` : undefined;
}

/** A server that reuses a name takes over the old Node, cordon and all, so the mark may be another guard's. */
export const guardsWithNodeState = ({ members }: TargetServers, nodes: readonly Node[]): string[] =>
  members
    .flatMap((member) => nodeOf(member, nodes) ?? [])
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
