/** Finds the nodes that are down or too old, which a run may replace although the config has not changed. */
import type { BasePoolSpec } from "../../config/schema/base-pool.ts";
import { formatDuration, formatList } from "../../lib/text.ts";
import type { Journal } from "../journal.ts";
import type { CloudView } from "./cloud.ts";
import type { Node } from "./cluster.ts";
import { describeDown, type ServerAndNode } from "./node-readiness.ts";
import { nodesByServer } from "./server-node-match.ts";

/**
 * If a larger share is down, the cause is more likely the network or the control plane. The share rounds up, so 1 of 3
 * nodes may be repaired, and 2 of 6. Karpenter has the same limit:
 * https://github.com/kubernetes-sigs/karpenter/blob/main/pkg/controllers/node/health/controller.go
 */
const MAX_SHARE_DOWN = 0.2;

/** A Node registers before it is Ready, so a young one whose kubelet answers is still joining. */
const JOINING_MS = 10 * 60_000;

export interface UpkeepInput {
  readonly journal: Journal;
  readonly cloud: CloudView;
  /** These are all the nodes of the cluster. */
  readonly nodes: readonly Node[];
  readonly now: number;
}

export type UpkeepSettings = Partial<Pick<BasePoolSpec, "maxNodeAge" | "repairAfter" | "inPlace">>;

export interface Upkeep {
  /** These servers have been down for longer than `repairAfter`. */
  readonly toRepair: readonly ServerAndNode[];
  /** These servers are down, and no run replaces them now. */
  readonly leftDown: readonly ServerAndNode[];
  /** So many nodes are down that none is repaired. */
  readonly areTooManyDown: boolean;
  /** These servers are up, and older than `maxNodeAge`. */
  readonly expired: readonly ServerAndNode[];
}

const isNodeDown = ({ ready, unreachable, createdAt = 0 }: Node, now: number): boolean =>
  !ready && (unreachable || now - createdAt >= JOINING_MS);

const isServerDown = ({ member, node }: ServerAndNode, now: number): boolean =>
  member.status === "off" || member.status === "failed" || (node !== undefined && isNodeDown(node, now));

const exceedsShare = (down: number, total: number): boolean => down > Math.ceil(total * MAX_SHARE_DOWN);

/** Lists the servers of the last applied generation, without those that a rollout is removing. */
function settledServers({ journal: { settled, operation }, cloud, nodes }: UpkeepInput): ServerAndNode[] {
  const byServer = nodesByServer(nodes);
  const removed = new Set(operation?.removals.map(({ serverId }) => serverId));
  return (cloud.groups.get(settled?.group ?? "")?.members ?? [])
    .filter(({ id, status }) => status !== "deleting" && status !== "building" && !removed.has(id))
    .map((member) => ({ member, node: byServer.get(member.id) }));
}

export function upkeepOf(
  input: UpkeepInput,
  { maxNodeAge = Infinity, repairAfter = Infinity, inPlace }: UpkeepSettings,
): Upkeep {
  const { journal, nodes, now } = input;
  const servers = settledServers(input);
  const down = servers.filter((server) => isServerDown(server, now));
  const areTooManyDown =
    exceedsShare(down.length, servers.length) ||
    exceedsShare(nodes.filter((node) => isNodeDown(node, now)).length, nodes.length);
  const isDue = ({ node }: ServerAndNode): boolean =>
    !areTooManyDown && node?.ready === false && now - (node.readyChangedAt ?? now) >= repairAfter;
  const isRestarting = ({ member }: ServerAndNode): boolean =>
    journal.operation?.updates?.some(({ serverId }) => serverId === member.id) ?? false;
  const updatedAt = inPlace ? (journal.updatedAt ?? 0) : 0;
  const isExpired = ({ member, node }: ServerAndNode): boolean =>
    member.status === "running" &&
    node?.ready === true &&
    now - Math.max(node.createdAt ?? now, updatedAt) >= maxNodeAge;
  return {
    toRepair: down.filter(isDue),
    leftDown: down.filter((server) => !isDue(server) && !isRestarting(server)),
    areTooManyDown,
    expired: servers.filter(isExpired),
  };
}

const nameOf = ({ member, node }: ServerAndNode): string => node?.name ?? member.name;

/** Says, in a sentence each, why a run replaces or updates nodes. It is empty if none is due. */
export function describeDueUpkeep(
  { toRepair, expired }: Upkeep,
  { maxNodeAge = 0, repairAfter = 0 }: UpkeepSettings,
): string[] {
  const subjectOf = (servers: readonly ServerAndNode[], one: string, several: string): string =>
    servers.length === 1
      ? `Node ${formatList(servers.map(nameOf))} ${one}`
      : `Nodes ${formatList(servers.map(nameOf))} ${several}`;
  return [
    toRepair.length > 0 &&
      `${subjectOf(toRepair, "has", "have")} been down for longer than the repairAfter of ${formatDuration(repairAfter)}.`,
    expired.length > 0 &&
      `${subjectOf(expired, "is", "are")} older than the maxNodeAge of ${formatDuration(maxNodeAge)}.`,
  ].filter((sentence) => typeof sentence === "string");
}

/** Names the nodes that are down and stay so, with a remedy. */
export function describeNodesLeftDown({ leftDown, areTooManyDown }: Upkeep): string | undefined {
  const [first, ...others] = leftDown;
  if (!first) return undefined;
  const rest = others.length > 0 ? ` So ${others.length > 1 ? "are" : "is"} ${formatList(others.map(nameOf))}.` : "";
  const remedy = areTooManyDown
    ? "Over a fifth of the pool or the cluster is down, so look for a common cause. Until then, repairAfter replaces nothing."
    : `Repair it, run "node-rollout replace ${nameOf(first)}", or leave it to repairAfter.`;
  return `Node ${nameOf(first)} is down, as ${describeDown(first)}.${rest} ${remedy}`;
}
