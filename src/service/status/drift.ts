/** Compares a pool's journal with the cloud and the cluster. */
import { describeImageDrift } from "../../engine/model/image-drift.ts";
import { isOutdated } from "../../engine/model/in-place.ts";
import type { Journal, GroupTemplate } from "../../engine/journal.ts";
import { isSameTaint, POOL_LABEL } from "../../engine/model/node-state.ts";
import type { CloudView, Group } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import {
  describeDueUpkeep,
  describeNodesLeftDown,
  type UpkeepInput,
  upkeepOf,
  type UpkeepSettings,
} from "../../engine/model/node-upkeep.ts";
import { orphanedGroups } from "../../engine/model/orphaned-groups.ts";
import type { PoolMember } from "../requests.ts";
import { namesServer, nodeOfServer, nodesByServer, serverIdsOf } from "../../engine/model/server-node-match.ts";
import { drivers } from "../../drivers/index.ts";
import type { DriverRules } from "../../engine/model/driver-rules.ts";

export const rulesOf = ({ inherited }: Journal): DriverRules => drivers.rulesOf(drivers.ofSettings(inherited));

function nodesIn(groups: readonly Group[], nodes: readonly Node[]): Node[] {
  const serverIds = new Set(groups.flatMap(({ members }) => members.map(({ id }) => id)));
  return nodes.filter((node) => serverIdsOf(node).some((id) => serverIds.has(id)));
}

const groupsOf = ({ generations }: Journal, view: CloudView): Group[] =>
  generations.flatMap(({ group }) => view.groups.get(group) ?? []);

export const nodeNamesOf = (journal: Journal, view: CloudView, nodes: readonly Node[]): string[] =>
  nodesIn(groupsOf(journal, view), nodes)
    .map(({ name }) => name)
    .sort();

export function membersOf(journal: Journal, view: CloudView, nodes: readonly Node[]): PoolMember[] {
  const byServer = nodesByServer(nodes);
  return groupsOf(journal, view)
    .flatMap(({ name, members }) => members.map((member) => ({ group: name, member, node: byServer.get(member.id) })))
    .sort((a, b) => a.member.name.localeCompare(b.member.name, "en", { numeric: true }));
}

const hasNodeMetadata = (node: Node, { nodeLabels, taints }: GroupTemplate): boolean =>
  Object.entries(nodeLabels).every(([key, value]) => node.labels[key] === value) &&
  taints.every((wanted) => node.taints.some((taint) => isSameTaint(taint, wanted)));

/** An autoscaled pool may have any size within its range. */
function driftOfSize({ name, size, members }: Group, settled: GroupTemplate): string | false {
  const { min, max } = settled.range ?? { min: settled.size, max: settled.size };
  if (size < min || size > max)
    return `Node group ${name} has size ${size}, not ${min}${max > min ? ` to ${max}` : ""}.`;
  return members.length < size && `Node group ${name} has ${members.length} of its ${size} servers.`;
}

function driftOfGroup(group: Group, settled: GroupTemplate, nodes: readonly Node[], rules: DriverRules): string[] {
  const own = nodesIn([group], nodes);
  const missingMetadata = own.filter((node) => !hasNodeMetadata(node, settled));
  const outdated = own.filter((node) =>
    group.members.some(
      (member) => settled.inPlace && namesServer(node, member.id) && isOutdated(settled, member, node),
    ),
  );
  // A group that the cloud keeps shows a lost server in its size. Any other shows it only by the Node that is left.
  const staleNodes = rules.capabilities.emptyGroups ? [] : group.staleNodes;
  const [[first], [firstOutdated], [stale]] = [missingMetadata, outdated, staleNodes];
  return [
    driftOfSize(group, settled),
    stale !== undefined && `Node ${stale} has lost its server.`,
    firstOutdated &&
      `The pool's update is missing from ${outdated.length} of its nodes, such as ${firstOutdated.name}.`,
    first && `Labels or taints are missing from ${missingMetadata.length} of the pool's nodes, such as ${first.name}.`,
  ].filter((sentence) => typeof sentence === "string");
}

/** The groups that should be empty, and are not. */
function nonEmptyFormerGroups(journal: Journal, view: CloudView, nodes: readonly Node[]): Group[] {
  const orphaned = orphanedGroups(journal, view, rulesOf(journal), (id) => nodeOfServer(id, nodes));
  return [...groupsOf(journal, view), ...orphaned].filter(
    ({ name, size, status }) => name !== journal.settled?.group && size > 0 && status !== "deleting",
  );
}

/** Where the cloud may list a server late, one too many is from a request whose reply was lost. */
export function hasSurplusServers(journal: Journal, view: CloudView, nodes: readonly Node[]): boolean {
  const { settled } = journal;
  if (!settled || !rulesOf(journal).capabilities.lateServers) return false;
  const size = view.groups.get(settled.group)?.size ?? 0;
  return size > (settled.range?.max ?? settled.size) || nonEmptyFormerGroups(journal, view, nodes).length > 0;
}

/** A node that an autoscaler or a health check has added since the last run lacks the pool's labels and taints. */
export const hasUnlabelledNodes = (journal: Journal, view: CloudView, nodes: readonly Node[]): boolean =>
  nodesIn(groupsOf(journal, view), nodes).some(({ labels }) => labels[POOL_LABEL] === undefined);

/** Unlike other drift, no run repairs this: the config has to follow the servers. */
export const imageDriftOf = (journal: Journal, view: CloudView): string | undefined =>
  journal.operation ? undefined : describeImageDrift(journal, view, rulesOf(journal));

export interface UpkeepDrift {
  /** Says why a run replaces or updates nodes although the config has not changed, a sentence each. */
  readonly due: readonly string[];
  /** Names the nodes that are down, and that a run would leave so. */
  readonly nodesDown: string | undefined;
}

export function upkeepDriftOf(input: UpkeepInput, settings: UpkeepSettings = {}): UpkeepDrift {
  if (input.journal.operation) return { due: [], nodesDown: undefined };
  const upkeep = upkeepOf(input, settings);
  return { due: describeDueUpkeep(upkeep, settings), nodesDown: describeNodesLeftDown(upkeep) };
}

/** A pool in the middle of a rollout has no drift: it is meant to differ from what was last applied. */
export function driftOf(journal: Journal, view: CloudView, nodes: readonly Node[]): string[] {
  const { settled, operation } = journal;
  if (!settled || operation) return [];
  const regrown = nonEmptyFormerGroups(journal, view, nodes).map(
    ({ name, size }) => `The former node group ${name} has size ${size}, not 0.`,
  );
  const group = view.groups.get(settled.group);
  const nodeLabels = { ...settled.nodeLabels, [POOL_LABEL]: journal.pool };
  if (group) return [...driftOfGroup(group, { ...settled, nodeLabels }, nodes, rulesOf(journal)), ...regrown];
  return (settled.range?.min ?? settled.size) > 0 ? [`Node group ${settled.group} is gone.`, ...regrown] : regrown;
}
