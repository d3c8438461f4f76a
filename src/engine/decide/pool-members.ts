/** Sorts a pool's servers by where they stand in its operation. */
import { isOutdated } from "../model/in-place.ts";
import type { Journal, Operation, InPlaceUpdate } from "../journal.ts";
import { type NodeState, nodeStateOf } from "../model/node-state.ts";
import type { Group, Member } from "../model/cloud.ts";
import type { Node } from "../model/cluster.ts";
import type { NodeLoad } from "../model/index/cluster-index.ts";
import type { Snapshot } from "./snapshot.ts";

export interface Server {
  readonly member: Member;
  readonly group: Group;
  readonly node: Node | undefined;
  readonly nodeState: NodeState | undefined;
  readonly load: NodeLoad;
  /** The server was in service before the operation began. */
  readonly established: boolean;
  /** Says how far the server has come, or had come when it began to leave. */
  readonly readiness: "proving" | "proven" | "serving";
  /** The server leaves only to be updated in place. */
  readonly outdated: boolean;
  /** This is set from the server's update until it is back, and it counts as a new server meanwhile. */
  readonly update: InPlaceUpdate | undefined;
}

export type ServerWithNode = Server & { readonly node: Node };

export interface PoolMembers {
  /** The pool's groups that exist. */
  readonly groups: readonly Group[];
  readonly target: Group | undefined;
  readonly staying: readonly Server[];
  readonly leaving: readonly Server[];
  /** The removal of these servers is journalled or under way. */
  readonly removing: readonly Server[];
}

export const hasNode = (server: Server): server is ServerWithNode => server.node !== undefined;

export const isUp = (server: Server): server is ServerWithNode =>
  server.node?.ready === true && server.member.status !== "off";

export const isDrainStarted = ({ nodeState }: Server): boolean =>
  nodeState?.step === "preDrain" || nodeState?.step === "draining" || nodeState?.step === "drained";

export const nameOf = ({ node, member }: Server): string => node?.name ?? member.name;

export const addressesOf = ({ node, member }: { node: Node | undefined; member?: Member | undefined }): string[] => [
  ...new Set([...(node?.addresses ?? []), ...(member?.addresses ?? [])]),
];

/** The server can go while the rest of its group stays. */
export const isIndividuallyRemovable = ({ outdated, group }: Server): boolean => outdated || group.can.removeByName;

function readinessOf(nodeState: NodeState | undefined, established: boolean): Server["readiness"] {
  if (!nodeState) return established ? "serving" : "proving";
  return nodeState.step === "proving" || nodeState.step === "proven" ? nodeState.step : (nodeState.was ?? "serving");
}

export const groupsOf = ({ cloud }: Snapshot, { generations }: Journal): Group[] =>
  generations.flatMap(({ group }) => cloud.groups.get(group) ?? []);

export function poolMembersOf(snapshot: Snapshot, journal: Journal, operation: Operation): PoolMembers {
  const groups = groupsOf(snapshot, journal);
  const { target: template, replacing = [] } = operation;
  const updates = new Map(operation.updates?.map((update) => [update.serverId, update]));
  const due = new Set(operation.due);
  const target = groups.find(({ name }) => name === template?.group);
  const establishedIds = new Set(operation.established);
  const unwanted = new Set([...operation.surplus, ...replacing]);
  const removed = new Set(operation.removals.map(({ serverId }) => serverId));
  const needsUpdate = (member: Member, node: Node | undefined): boolean =>
    template?.inPlace !== undefined && (due.has(member.id) || isOutdated(template, member, node));
  const serverOf = (member: Member, group: Group, isKept: boolean): Server => {
    const node = snapshot.cluster.nodeOfServer(member.id);
    const nodeState = node && nodeStateOf(node);
    // A server that was healed or added since the operation began is as much in service as its siblings.
    const joinedOldGroupLater = node !== undefined && group !== target && group.name === journal.settled?.group;
    const established =
      establishedIds.has(member.id) || (joinedOldGroupLater && readinessOf(nodeState, true) === "serving");
    const update = isKept ? updates.get(member.id) : undefined;
    // A server that is still booting could not be updated yet.
    const mayBeOutdated = isKept && !update && (established || node !== undefined);
    const outdated = mayBeOutdated && needsUpdate(member, node);
    const readiness = update ? "proving" : readinessOf(nodeState, established);
    const load = snapshot.cluster.loadOf(node?.name ?? "");
    return { member, group, node, nodeState, load, established, readiness, outdated, update };
  };
  const [staying, leaving, removing]: [Server[], Server[], Server[]] = [[], [], []];
  for (const group of groups) {
    for (const member of group.members) {
      const isRemoving = member.status === "deleting" || removed.has(member.id);
      const isKept = !isRemoving && group === target && !unwanted.has(member.id);
      const server = serverOf(member, group, isKept);
      if (isRemoving) removing.push(server);
      else (isKept && !server.outdated ? staying : leaving).push(server);
    }
  }
  return { groups, target, staying, leaving, removing };
}

export const nodeNames = ({ cloud, cluster }: Snapshot, journal: Journal | undefined): string[] =>
  (journal?.generations ?? [])
    .flatMap(({ group }) => cloud.groups.get(group)?.members ?? [])
    .flatMap(({ id, status }) => (status === "deleting" ? [] : (cluster.nodeOfServer(id)?.name ?? [])))
    .sort();
