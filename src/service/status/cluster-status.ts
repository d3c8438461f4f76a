/** Puts the records of a cluster together into its status, which is also what `status --json` prints. Pure. */
import type { Phase, Progress } from "../../engine/goal.ts";
import type { Journal, Summary } from "../../engine/journal.ts";
import { type Fence, fenceOf, markOf, POOL_LABEL, type Step } from "../../engine/model/node-state.ts";
import type { CloudView, Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { Parked } from "../../engine/model/parking.ts";
import { orderFor, type RunRecords, type Standing, standingOf } from "../control/command-results.ts";

export interface Sighting extends RunRecords {
  readonly nodes: readonly Node[];
  /** By the name of each node that is marked as draining, the pods that have yet to leave it. May be empty. */
  readonly podsOn: ReadonlyMap<string, number>;
  /** Undefined if the cloud is out of reach. */
  readonly cloud: CloudView | undefined;
}

export interface NodeStatus {
  /** The server's, until it has a Node. */
  readonly name: string;
  readonly group: string | undefined;
  readonly role: "new" | "old" | "kept";
  readonly step: Step | "booting" | "failed" | "removing";
  readonly since: string | undefined;
  readonly ready: boolean;
  /** While it drains. */
  readonly podsLeft?: number;
}

export interface PoolStatus {
  readonly name: string;
  readonly owner: string;
  readonly state: Standing;
  readonly phase: Phase | undefined;
  readonly rollingBack: boolean;
  readonly operation: string | undefined;
  readonly startedAt: string | undefined;
  /** Where the pool is, or is heading. Undefined while it is being deleted. */
  readonly generation: string | undefined;
  readonly imageId: string | undefined;
  readonly size: number;
  readonly previousImageId: string | undefined;
  readonly progress: (Pick<Progress, "newNodes" | "oldNodes"> & { readonly fraction: number }) | undefined;
  readonly podsLeft: number | undefined;
  readonly secondsLeft?: number | undefined;
  readonly waitingFor: readonly string[];
  readonly nodes: readonly NodeStatus[];
  readonly last: Summary | undefined;
}

export interface FenceStatus {
  readonly node: string;
  readonly pool: string | undefined;
  readonly taint: Fence | undefined;
  /** By us. */
  readonly cordoned: boolean;
}

export interface OldImage {
  readonly id: string;
  readonly name?: string | undefined;
  /** Node groups that would boot it or have servers on it. Empty once nothing in this cluster needs it. */
  readonly usedBy: readonly { readonly group: string; readonly servers: number; readonly controlPlane: boolean }[];
}

export interface Status {
  readonly version: 1;
  readonly cluster: string;
  readonly runner: string | undefined;
  readonly pools: readonly PoolStatus[];
  /** Those that no running rollout is going to lift. */
  readonly fences: readonly FenceStatus[];
  /** Autoscalers and healers. Absent through the agent, which does not report them. */
  readonly parked?: readonly Parked[];
  readonly oldImages: readonly OldImage[];
  /** What could not be read. */
  readonly gaps: readonly string[];
}

const LEAVING: readonly string[] = ["fenced", "preDrain", "draining", "drained", "restoring"];
const PROVEN: readonly string[] = ["proven", "entering", "serving"];

const iso = (time: number | undefined): string | undefined =>
  time === undefined ? undefined : new Date(time).toISOString();
const aimOf = ({ operation, settled }: Journal): Journal["settled"] => (operation ? operation.target : settled);

function roleOf(journal: Journal, serverId: string, isOld: boolean): NodeStatus["role"] {
  const { operation } = journal;
  if (!operation) return "kept";
  if (isOld || operation.surplus.includes(serverId)) return "old";
  return operation.established.includes(serverId) ? "kept" : "new";
}

function unmarkedStep(member: Member, node: Node | undefined, isOnTrial: boolean): NodeStatus["step"] {
  if (node) return isOnTrial ? "proving" : "serving";
  return member.status === "failed" ? "failed" : "booting";
}

function serverStatus(journal: Journal, group: string, member: Member, node: Node | undefined): NodeStatus {
  const mark = node && markOf(node);
  const role = roleOf(journal, member.id, group !== aimOf(journal)?.group);
  const { removals = [], stage } = journal.operation ?? {};
  const isRemoving = removals.some(({ serverId }) => serverId === member.id);
  const unmarked = unmarkedStep(member, node, role === "new" && stage !== "closing");
  const step = isRemoving || member.status === "deleting" ? "removing" : (mark?.step ?? unmarked);
  return { name: node?.name ?? member.name, group, role, step, since: iso(mark?.since), ready: node?.ready ?? false };
}

/** Without the cloud, only labels and marks tell which nodes are the pool's. */
function labelledNodes(journal: Journal, nodes: readonly Node[]): NodeStatus[] {
  return nodes
    .filter((node) => (node.labels[POOL_LABEL] ?? markOf(node)?.pool) === journal.pool)
    .map((node) => {
      const { step = "serving", since } = markOf(node) ?? {};
      const role = roleOf(journal, node.serverId ?? "", LEAVING.includes(step));
      return { name: node.name, group: undefined, role, step, since: iso(since), ready: node.ready };
    });
}

function nodesOf(journal: Journal, { nodes, cloud }: Sighting): NodeStatus[] {
  if (!cloud) return labelledNodes(journal, nodes);
  const byServer = new Map(nodes.flatMap((node) => [[node.machineId, node] as const, [node.serverId, node] as const]));
  return journal.generations.flatMap(({ group }) =>
    (cloud.groups.get(group)?.members ?? []).map((member) =>
      serverStatus(journal, group, member, byServer.get(member.id)),
    ),
  );
}

/** A mark says "drained" only where it has postDrain hooks to record. */
function withPods(node: NodeStatus, { podsOn }: Sighting): NodeStatus {
  const podsLeft = node.step === "draining" ? podsOn.get(node.name) : undefined;
  if (podsLeft === undefined) return node;
  return podsLeft === 0 ? { ...node, step: "drained" } : { ...node, podsLeft };
}

/** Proving a new node, draining an old one and removing it count as one step each. */
export function fractionDone({ newNodes, oldNodes }: Pick<Progress, "newNodes" | "oldNodes">): number {
  const steps = newNodes.total + 2 * oldNodes.total;
  return steps === 0 ? 1 : Math.min(1, (newNodes.proven + oldNodes.drained + oldNodes.removed) / steps);
}

function progressOf(
  { operation }: Journal,
  nodes: readonly NodeStatus[],
  live: Progress | undefined,
): PoolStatus["progress"] {
  if (!operation) return undefined;
  const count = (role: NodeStatus["role"], steps?: readonly string[]): number =>
    nodes.filter((node) => node.role === role && (steps?.includes(node.step) ?? true)).length;
  const { removed, target } = operation;
  const newNodes = { proven: count("new", PROVEN), total: Math.max(count("new"), (target?.size ?? 0) - count("kept")) };
  const total = count("old") + removed;
  // Where pods were not counted, only the runner knows which nodes are empty.
  const reported = live?.rollingBack === (operation.rollback !== undefined) ? live.oldNodes.drained : 0;
  const drained = Math.max(count("old", ["drained", "removing"]) + removed, Math.min(reported, total));
  const oldNodes = { drained, removed, total };
  return { newNodes, oldNodes, fraction: fractionDone({ newNodes, oldNodes }) };
}

/** The journal and the orders are fresher than the runner's own words. */
function waitsOf(journal: Journal, state: Standing, sighting: Sighting, live: Progress | undefined): readonly string[] {
  const resume = `"node-rollout resume ${journal.pool}"`;
  if (state === "stopped") return ['"pulumi up" or "node-rollout apply", to go on or, with the old config, to go back'];
  if (state === "paused") return [`${resume}, as ${orderFor(journal, sighting)?.by ?? ""} has paused the rollout`];
  if (state !== "awaitingApproval") return live?.waitingFor ?? [];
  return [`approval. Try the new nodes, then run ${resume} or "node-rollout abort ${journal.pool}"`];
}

function poolStatus(journal: Journal, sighting: Sighting): PoolStatus {
  const { pool, operation, owner } = journal;
  const state = standingOf(journal, sighting);
  const live = operation && state !== "stopped" ? sighting.runner?.news?.pools.get(pool) : undefined;
  const nodes = nodesOf(journal, sighting)
    .map((node) => withPods(node, sighting))
    .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  const { group: generation, imageId, size = 0 } = aimOf(journal) ?? {};
  return {
    name: pool,
    owner: owner.scope,
    state,
    phase: live?.phase,
    rollingBack: operation?.rollback !== undefined,
    operation: operation?.id,
    startedAt: iso(operation?.startedAt),
    generation,
    imageId,
    size,
    previousImageId: operation?.previous?.imageId,
    progress: progressOf(journal, nodes, live),
    podsLeft: live?.podsLeft,
    waitingFor: waitsOf(journal, state, sighting, live),
    nodes,
    last: journal.last,
  };
}

function fencesLeft(nodes: readonly Node[], pools: readonly PoolStatus[]): FenceStatus[] {
  const attended = pools.filter(({ state }) => state !== "stopped" && state !== "settled").map(({ name }) => name);
  return nodes
    .map((node) => {
      const mark = markOf(node);
      const pool = mark?.pool ?? node.labels[POOL_LABEL];
      return { node: node.name, pool, taint: fenceOf(node), cordoned: node.cordoned && mark?.cordoned === true };
    })
    .filter(({ pool = "", taint, cordoned }) => (taint !== undefined || cordoned) && !attended.includes(pool));
}

/** An image is old if a pool is leaving it or has left it, or if the cluster has it and no pool asks for it. */
function oldImages({ journals, cloud }: Sighting): OldImage[] {
  if (!cloud || journals.size === 0) return [];
  const groups = [...cloud.groups.values()];
  const wanted = [...journals.values()].map((journal) => aimOf(journal)?.imageId);
  const left = [...journals.values()].flatMap((journal) =>
    [
      journal.operation?.previous?.imageId,
      ...journal.generations.map(({ group }) => cloud.groups.get(group)?.imageId),
    ].filter((id) => id !== aimOf(journal)?.imageId),
  );
  const present = groups.flatMap((group) => [group, ...group.members].map(({ imageId }) => imageId));
  const ids = new Set([...left, ...present.filter((id) => !wanted.includes(id))].flatMap((id) => id || []));
  return [...ids].map((id) => ({
    id,
    usedBy: groups.flatMap(({ name, imageId, members, controlPlane }) => {
      const servers = members.filter((member) => (member.imageId ?? imageId) === id).length;
      return servers > 0 || imageId === id ? { group: name, servers, controlPlane } : [];
    }),
  }));
}

export function statusOf(cluster: string, sighting: Sighting): Status {
  const pools = [...sighting.journals.values()].map((journal) => poolStatus(journal, sighting));
  return {
    version: 1,
    cluster,
    runner: sighting.runner?.identity,
    pools,
    fences: fencesLeft(sighting.nodes, pools),
    oldImages: oldImages(sighting),
    gaps: [],
  };
}
