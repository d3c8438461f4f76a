/** Builds a cluster's status from its records. `status --json` prints the result as it is. */
import type { Phase, Progress } from "../../engine/goal.ts";
import type { Journal, OperationSummary } from "../../engine/journal.ts";
import {
  type LeavingTaintStrength,
  leavingTaintOf,
  nodeStateOf,
  POOL_LABEL,
  type NodeStep,
} from "../../engine/model/node-state.ts";
import type { CloudView, Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { withRunningImage } from "../../engine/model/image-drift.ts";
import type { ParkedController } from "../../engine/model/parking.ts";
import type { ControlCommand } from "../../engine/ports.ts";
import { knownReason, type Reason } from "../../lib/reasons.ts";
import {
  commandFor,
  hasRunner,
  isAwaitingApproval,
  type RunRecords,
  type PoolRunState,
  runStateOf,
} from "../control/command-results.ts";
import { nodesByServer } from "../../engine/model/server-node-match.ts";
import { imageDriftOf, rulesOf, upkeepDriftOf } from "./drift.ts";
import { RERUN_COMMANDS } from "../../reports/problem.ts";
import { imageNameOf } from "../../engine/model/template-image.ts";

export interface StatusInput extends RunRecords {
  readonly nodes: readonly Node[];
  /** Maps each draining node to the pods that have yet to leave it. It is empty if pods were not counted. */
  readonly podsLeftByNode: ReadonlyMap<string, number>;
  /** Undefined if the cloud is out of reach. */
  readonly cloud: CloudView | undefined;
  readonly now: number;
}

export interface NodeStatus {
  /** This is the server's name until the server has a Node. */
  readonly name: string;
  readonly group: string | undefined;
  readonly role: "new" | "old" | "kept";
  readonly step: NodeStep | "booting" | "failed" | "removing";
  readonly since: string | undefined;
  readonly ready: boolean;
  /** Only a draining node has this. */
  readonly podsLeft?: number;
}

export interface PoolStatus {
  readonly name: string;
  readonly owner: string;
  readonly state: PoolRunState;
  readonly phase: Phase | undefined;
  readonly rollingBack: boolean;
  readonly operation: string | undefined;
  readonly startedAt: string | undefined;
  /** This describes what the pool runs or is rolling to. It is undefined while the pool is being deleted. */
  readonly generation: string | undefined;
  readonly imageId: string | undefined;
  readonly imageName?: string | undefined;
  readonly size: number;
  readonly previousImageId: string | undefined;
  readonly previousImageName?: string | undefined;
  /** Says that the servers no longer run `imageId`, and what to do. */
  readonly imageDrift?: string | undefined;
  /** Names the nodes that are down, and says what to do. */
  readonly nodesDown?: string | undefined;
  readonly progress: (Pick<Progress, "newNodes" | "oldNodes"> & { readonly fraction: number }) | undefined;
  readonly podsLeft: number | undefined;
  readonly secondsLeft?: number | undefined;
  /** When a held pool's wait ends by itself. */
  readonly heldUntil?: string | undefined;
  readonly waitingFor: readonly string[];
  readonly waitReasons: Progress["waitReasons"];
  readonly nodes: readonly NodeStatus[];
  readonly last: OperationSummary | undefined;
}

export interface LeftoverTaintStatus {
  readonly node: string;
  readonly pool: string | undefined;
  readonly taint: LeavingTaintStrength | undefined;
  /** This is true only if a rollout did it. */
  readonly cordoned: boolean;
}

export interface OldImage {
  readonly id: string;
  readonly name?: string | undefined;
  /** Node groups that would boot it or have servers on it. Empty once nothing in this cluster needs it. */
  readonly usedBy: readonly { readonly group: string; readonly servers: number; readonly controlPlane: boolean }[];
}

export interface ClusterStatus {
  readonly version: 1;
  readonly cluster: string;
  readonly runner: string | undefined;
  readonly pools: readonly PoolStatus[];
  /** No running rollout is going to remove these taints. */
  readonly fences: readonly LeftoverTaintStatus[];
  /** Autoscalers and healers. Absent through the agent, which does not report them. */
  readonly parked?: readonly ParkedController[];
  readonly oldImages: readonly OldImage[];
  /** Each entry names something that could not be read. */
  readonly gaps: readonly string[];
}

const LEAVING: readonly string[] = ["fenced", "preDrain", "draining", "drained", "restoring"];
const PROVEN: readonly string[] = ["proven", "entering", "serving"];

const iso = (time: number | undefined): string | undefined =>
  time === undefined ? undefined : new Date(time).toISOString();
const targetTemplateOf = ({ operation, settled }: Journal): Journal["settled"] =>
  operation ? operation.target : settled;

const recordedImageName = (journals: readonly Journal[], id: string | undefined): string | undefined =>
  journals
    .flatMap(({ settled, operation, history = [] }) => [
      ...[operation?.target, settled, operation?.rollback?.from],
      ...history.flatMap(({ from, to }) => [from, to]),
    ])
    .flatMap((template) => (template && template.imageId === id ? imageNameOf(template) : []))
    .find((name) => name !== id);

function roleOf(journal: Journal, serverId: string, isOld: boolean): NodeStatus["role"] {
  const { operation } = journal;
  if (!operation) return "kept";
  if (isOld || operation.surplus.includes(serverId)) return "old";
  return operation.established.includes(serverId) ? "kept" : "new";
}

function stepWithoutNodeState(member: Member, node: Node | undefined, isBeingVerified: boolean): NodeStatus["step"] {
  if (node) return isBeingVerified ? "proving" : "serving";
  return member.status === "failed" ? "failed" : "booting";
}

function serverStatus(journal: Journal, group: string, member: Member, node: Node | undefined): NodeStatus {
  const nodeState = node && nodeStateOf(node);
  const role = roleOf(journal, member.id, group !== targetTemplateOf(journal)?.group);
  const { removals = [], stage } = journal.operation ?? {};
  const isRemoving = removals.some(({ serverId }) => serverId === member.id);
  const unmarked = stepWithoutNodeState(member, node, role === "new" && stage !== "closing");
  const step = isRemoving || member.status === "deleting" ? "removing" : (nodeState?.step ?? unmarked);
  return {
    name: node?.name ?? member.name,
    group,
    role,
    step,
    since: iso(nodeState?.since),
    ready: node?.ready ?? false,
  };
}

/** Without the cloud, only labels and state annotations tell which nodes are the pool's. */
function labelledNodes(journal: Journal, nodes: readonly Node[]): NodeStatus[] {
  return nodes
    .filter((node) => (node.labels[POOL_LABEL] ?? nodeStateOf(node)?.pool) === journal.pool)
    .map((node) => {
      const { step = "serving", since } = nodeStateOf(node) ?? {};
      const role = roleOf(journal, node.serverId ?? "", LEAVING.includes(step));
      return { name: node.name, group: undefined, role, step, since: iso(since), ready: node.ready };
    });
}

function nodesOf(journal: Journal, { nodes, cloud }: StatusInput): NodeStatus[] {
  if (!cloud) return labelledNodes(journal, nodes);
  const byServer = nodesByServer(nodes);
  return journal.generations.flatMap(({ group }) =>
    (cloud.groups.get(group)?.members ?? []).map((member) =>
      serverStatus(journal, group, member, byServer.get(member.id)),
    ),
  );
}

/** The state annotation says "drained" only if there are postDrain hooks to record. */
function withPods(node: NodeStatus, { podsLeftByNode }: StatusInput): NodeStatus {
  const podsLeft = node.step === "draining" ? podsLeftByNode.get(node.name) : undefined;
  if (podsLeft === undefined) return node;
  return podsLeft === 0 ? { ...node, step: "drained" } : { ...node, podsLeft };
}

/** Checking a new node, draining an old one and removing it count as one step each. */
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
  const { removals, target } = operation;
  const listed = new Set(nodes.map(({ name }) => name));
  // A removal stays in the journal for a while after its server has gone.
  const removed = operation.removed + removals.filter(({ nodeName }) => nodeName && !listed.has(nodeName)).length;
  const newNodes = { proven: count("new", PROVEN), total: Math.max(count("new"), (target?.size ?? 0) - count("kept")) };
  const total = count("old") + removed;
  // Where pods were not counted, only the runner knows which nodes are empty.
  const reported = live?.rollingBack === (operation.rollback !== undefined) ? live.oldNodes.drained : 0;
  const drained = Math.max(count("old", ["drained", "removing"]) + removed, Math.min(reported, total));
  const oldNodes = { drained, removed, total };
  return { newNodes, oldNodes, fraction: fractionDone({ newNodes, oldNodes }) };
}

type Waits = Pick<PoolStatus, "waitingFor" | "waitReasons">;

const onlyWait = (reason: Reason, text: string): Waits => ({ waitingFor: [text], waitReasons: [reason] });

/** A command or the clock may have ended the hold since its run returned. */
function heldWaitOf(journal: Journal, command: ControlCommand | undefined, now: number): Waits {
  const { reason: stored, waitingFor = "", until } = journal.held ?? {};
  const reason = knownReason(stored) ?? "RolloutInProgress";
  const isOver =
    command?.kind === "abort" ||
    reason === "Paused" ||
    (reason === "AwaitingApproval" && !isAwaitingApproval(journal, command)) ||
    Date.parse(until ?? "") <= now;
  return isOver ? onlyWait("RolloutInProgress", `the next ${RERUN_COMMANDS}`) : onlyWait(reason, waitingFor);
}

/** The journal and the commands come first, because the runner's published status lags behind them. */
function waitsOf(journal: Journal, state: PoolRunState, input: StatusInput, live: Progress | undefined): Waits {
  if (state === "running" || state === "settled")
    return { waitingFor: live?.waitingFor ?? [], waitReasons: live ? live.waitReasons : [] };
  if (state === "stopped")
    return onlyWait("RolloutInProgress", `${RERUN_COMMANDS}, to go on or, with the old config, to go back`);
  const command = commandFor(journal, input);
  const resume = `"node-rollout resume ${journal.pool}"`;
  if (command?.kind === "pause") return onlyWait("Paused", `${resume}, as ${command.by} has paused the rollout`);
  if (state === "held") return heldWaitOf(journal, command, input.now);
  const advice = `Try the new nodes, then run ${resume} or "node-rollout abort ${journal.pool}"`;
  return onlyWait("AwaitingApproval", `approval. ${advice}`);
}

const driftStatusOf = (
  journal: Journal,
  { cloud, nodes, now }: StatusInput,
): Pick<PoolStatus, "imageDrift" | "nodesDown"> => ({
  imageDrift: cloud && imageDriftOf(journal, cloud),
  nodesDown: cloud && upkeepDriftOf({ journal, cloud, nodes, now }).nodesDown,
});

function generationStatusOf(
  journal: Journal,
): Pick<PoolStatus, "generation" | "imageId" | "imageName" | "size" | "previousImageId" | "previousImageName"> {
  const { group: generation, imageId, size = 0 } = targetTemplateOf(journal) ?? {};
  const previousImageId = journal.operation?.previous?.imageId;
  const [imageName, previousImageName] = [imageId, previousImageId].map((id) => recordedImageName([journal], id));
  return { generation, imageId, imageName, size, previousImageId, previousImageName };
}

function poolStatus(journal: Journal, input: StatusInput): PoolStatus {
  const { pool, operation, owner } = journal;
  const state = runStateOf(journal, input);
  const live = hasRunner(state) ? input.runner?.publishedStatus?.pools.get(pool) : undefined;
  const nodes = nodesOf(journal, input)
    .map((node) => withPods(node, input))
    .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  return {
    name: pool,
    owner: owner.scope,
    state,
    phase: live?.phase,
    rollingBack: operation?.rollback !== undefined,
    operation: operation?.id,
    startedAt: iso(operation?.startedAt),
    ...generationStatusOf(journal),
    ...driftStatusOf(journal, input),
    progress: progressOf(journal, nodes, live),
    podsLeft: live?.podsLeft,
    heldUntil: state === "held" ? journal.held?.until : undefined,
    ...waitsOf(journal, state, input, live),
    nodes,
    last: journal.last,
  };
}

function leftoverTaints(nodes: readonly Node[], pools: readonly PoolStatus[]): LeftoverTaintStatus[] {
  const activePools = pools.filter(({ state }) => hasRunner(state)).map(({ name }) => name);
  return nodes
    .map((node) => {
      const nodeState = nodeStateOf(node);
      const pool = nodeState?.pool ?? node.labels[POOL_LABEL];
      return {
        node: node.name,
        pool,
        taint: leavingTaintOf(node),
        cordoned: node.cordoned && nodeState?.cordoned === true,
      };
    })
    .filter(({ pool = "", taint, cordoned }) => (taint !== undefined || cordoned) && !activePools.includes(pool));
}

/** An image is old if a pool is leaving it or has left it, or if the cluster has it and no pool asks for it. */
function oldImages({ journals, cloud }: StatusInput): OldImage[] {
  if (!cloud || journals.size === 0) return [];
  const groups = [...cloud.groups.values()];
  const pools = [...journals.values()].map((journal) => withRunningImage(journal, cloud, rulesOf(journal)));
  const wanted = pools.map((journal) => targetTemplateOf(journal)?.imageId);
  const left = pools.flatMap((journal) =>
    [
      journal.operation?.previous?.imageId,
      ...journal.generations.map(({ group }) => cloud.groups.get(group)?.imageId),
    ].filter((id) => id !== targetTemplateOf(journal)?.imageId),
  );
  const present = groups.flatMap((group) => [group, ...group.members].map(({ imageId }) => imageId));
  const ids = new Set([...left, ...present.filter((id) => !wanted.includes(id))].flatMap((id) => id || []));
  return [...ids].map((id) => ({
    id,
    name: recordedImageName([...journals.values()], id),
    usedBy: groups.flatMap(({ name, imageId, members, controlPlane }) => {
      const servers = members.filter((member) => (member.imageId ?? imageId) === id).length;
      return servers > 0 || imageId === id ? { group: name, servers, controlPlane } : [];
    }),
  }));
}

export function statusOf(cluster: string, input: StatusInput): ClusterStatus {
  const pools = [...input.journals.values()].map((journal) => poolStatus(journal, input));
  return {
    version: 1,
    cluster,
    runner: input.runner?.identity,
    pools,
    fences: leftoverTaints(input.nodes, pools),
    oldImages: oldImages(input),
    gaps: [],
  };
}
