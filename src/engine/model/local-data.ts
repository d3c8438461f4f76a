/**
 * Finds the data that would be lost with some nodes, in the index for a decision or in the fresh read before a delete.
 */
import { nodeStateOf } from "./node-state.ts";
import { getOrCompute } from "../../lib/memo.ts";
import { type Node, NODE_NAME_FIELD, type Pod, type Selector, type Volume } from "./cluster.ts";
import { workloadIdOf } from "./pods.ts";
import { matchesNodeTerms } from "./selectors.ts";
import type { RolloutSettings } from "../../config/schema/base-pool.ts";

export interface LocalData {
  /** The `namespace/name` by which `discardLocalData` names it. */
  readonly name: string;
  readonly nodeName: string;
  readonly description: string;
  /** Exactly one of `volume` and `writer` is set. */
  readonly volume?: Volume;
  readonly writer?: Pod;
}

export interface LocalStorageView {
  readonly nodes: readonly Node[];
  /** The volumes that are bound, and neither zonal nor ephemeral. */
  readonly volumes: Iterable<Volume>;
  readonly hostWriters: Iterable<Pod>;
  readonly usersOf: (volume: Volume) => Iterable<Pod>;
}

export function matchesGlob(pattern: string, name: string): boolean {
  const [head = "", ...rest] = pattern.split("*");
  const tail = rest.pop();
  if (tail === undefined || !name.startsWith(head)) return name === pattern;
  let end = head.length;
  for (const part of rest) {
    const start = name.indexOf(part, end);
    if (start < 0) return false;
    end = start + part.length;
  }
  return name.slice(end).endsWith(tail);
}

export const mayDiscard = ({ discardLocalData }: RolloutSettings, { name }: LocalData): boolean =>
  discardLocalData.some((pattern) => matchesGlob(pattern, name));

export const dataInVolume = (volume: Volume, nodeName: string): LocalData => ({
  name: volume.claim ?? volume.name,
  nodeName,
  description: `claim ${volume.claim ?? volume.name} (volume ${volume.name})`,
  volume,
});

function dataOfWriter(writer: Pod): LocalData[] {
  const { nodeName } = writer;
  if (nodeName === undefined) return [];
  const id = workloadIdOf(writer);
  const description = `the host directory ${writer.hostDirectories.join(", ")} of ${id}`;
  return [{ name: id.slice(id.indexOf(" ") + 1), nodeName, description, writer }];
}

/** Looks nodes up by label. Otherwise thousands of volumes that are each tied to one node would each scan all nodes. */
function eligibleNodeFinder(nodes: readonly Node[]): (volume: Volume) => Node[] {
  const byLabel = new Map<string, Map<string | undefined, Node[]>>();
  const candidatesFor = (term: Selector): readonly Node[] => {
    const { key, values } = term.find(({ operator }) => operator === "In") ?? {};
    if (key === undefined || !values) return nodes;
    const valueOf = ({ name, labels }: Node): string | undefined => (key === NODE_NAME_FIELD ? name : labels[key]);
    const byValue = getOrCompute(byLabel, key, () => Map.groupBy(nodes, valueOf));
    return values.flatMap((value) => byValue.get(value) ?? []);
  };
  return ({ nodeAffinity }) =>
    [...new Set(nodeAffinity?.flatMap(candidatesFor) ?? nodes)].filter((node) => matchesNodeTerms(nodeAffinity, node));
}

function hasBeenInService(node: Node): boolean {
  const state = nodeStateOf(node);
  return state?.step !== "proving" && state?.was !== "proving";
}

/**
 * A `hostPath` volume that many nodes can mount has its data on the nodes of its pods. If no pod uses it now, the data
 * may be on any node that has been in service.
 */
function hostPathNodesOf(eligibleNodes: readonly Node[], users: Iterable<Pod>): string[] {
  if (eligibleNodes.length <= 1) return eligibleNodes.map(({ name }) => name);
  const used = [...users].flatMap(({ nodeName }) => nodeName ?? []);
  return used.length > 0 ? [...new Set(used)] : eligibleNodes.filter(hasBeenInService).map(({ name }) => name);
}

/** `removedNodes` has the names of the nodes whose disks would be lost. */
export function localDataLostWith(removedNodes: ReadonlySet<string>, storage: LocalStorageView): LocalData[] {
  const eligibleNodesOf = eligibleNodeFinder(storage.nodes);
  const nodesWithDataOf = (volume: Volume): string[] => {
    const eligibleNodes = eligibleNodesOf(volume);
    if (volume.onHost) return hostPathNodesOf(eligibleNodes, storage.usersOf(volume));
    return eligibleNodes.every(({ name }) => removedNodes.has(name)) ? eligibleNodes.map(({ name }) => name) : [];
  };
  return [
    ...[...storage.volumes].flatMap((volume) => nodesWithDataOf(volume).map((name) => dataInVolume(volume, name))),
    ...[...storage.hostWriters].flatMap(dataOfWriter),
  ].filter(({ nodeName }) => removedNodes.has(nodeName));
}
