/** Whose turn it is, and when a turn is over. Pure. */
import { isBusy, type Resource } from "../../clients/openstack/heat-schemas.ts";
import type { Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { awaited } from "../../service/drain/target-nodes.ts";
import { journalOf } from "../../service/resolve-template.ts";
import type { Turn } from "./ledger.ts";
import type { Pause } from "./pauses.ts";

const MASTER_LABELS = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

export const hasMasterLabel = ({ labels }: Node): boolean => MASTER_LABELS.some((key) => Object.hasOwn(labels, key));
export const isMaster = (node: Node | undefined, { resource }: Pause): boolean =>
  (node !== undefined && hasMasterLabel(node)) || resource.startsWith("kube-master");

/** A server that takes over a Node's name changes its machine id, but not its provider id. */
export const nodeOfServer = (id: string, nodes: readonly Node[]): Node | undefined =>
  nodes.find(({ machineId }) => machineId === id) ?? nodes.find(({ serverId }) => serverId === id);

/** A pool that removes a server through Magnum has drained it, and holds the lock while it waits for Heat. */
export const poolRemoving = (serverId: string, journals: ReadonlyMap<string, string>): string | undefined =>
  journals
    .keys()
    .find((pool) => journalOf(pool, journals)?.operation?.removals.some((each) => each.serverId === serverId));

export interface Line {
  readonly turns: readonly Turn[];
  readonly nodes: readonly Node[];
  readonly maxUnavailable: number;
}

/** Why this node cannot have its turn yet. One that is already out always can, or no update could repair it. */
export function obstacleTo(node: Node, master: boolean, { turns, nodes, maxUnavailable }: Line): string | undefined {
  if (turns.some((turn) => turn.node === node.name)) return undefined;
  const limit = master || turns.some((turn) => turn.master) ? 1 : maxUnavailable;
  if (turns.length >= limit) return `the turn of ${turns.map((turn) => turn.node).join(", ")} to end`;
  const down = master && node.ready ? nodes.find((other) => hasMasterLabel(other) && !other.ready) : undefined;
  return down && `master ${down.name} to be Ready`;
}

/** A busy stack in which other servers are paused. It cannot come to rest before they have had their turns. */
export interface PausedStack {
  readonly resources: readonly Resource[];
  /** No resource has changed for so long that Heat must be waiting for the paused ones alone. */
  readonly isIdle: boolean;
}

const isAtRest = ({ status }: Resource): boolean => /^(?!INIT).*_COMPLETE$/.test(status);

/** Whether Heat will do no more to this turn's server, though its stack is still busy. */
export function isHeatDoneWith(turn: Turn, { resources, isIdle }: PausedStack): boolean {
  const named = (name: string): Resource[] => resources.filter((resource) => resource.name === name);
  const hasRun = (name: string, before: string | undefined): boolean =>
    named(name).some((resource) => isAtRest(resource) && resource.updatedTime !== before);
  const own = named(turn.resource);
  if (!turn.deployments || !own.every(isAtRest)) return false;
  if (own.every(({ physicalId, status }) => physicalId !== turn.serverId || status.startsWith("DELETE"))) return true;
  const due = Object.entries(turn.deployments);
  if (due.some(([name, before]) => named(name).some(isBusy) || !hasRun(name, before ?? undefined))) return false;
  // Heat leaves no trace of a server that it finds unchanged, so only time can tell that from one that is still due.
  if (turn.by !== undefined) return isIdle;
  return hasRun(turn.resource, turn.before.updatedTime) || (isIdle && !turn.restarts);
}

/** What became of a server after its hook was cleared. */
export interface Aftermath {
  /** Heat may still do something to the server. */
  readonly isStackBusy: boolean;
  /** Undefined if the stack no longer has it. */
  readonly resource: Resource | undefined;
  /** The resource that the turn's `by` names. */
  readonly deployment?: Resource | undefined;
  /** The one that was drained, if it still exists. */
  readonly server: Member | undefined;
  /** The resource's present server, if that is another. */
  readonly successor: Member | undefined;
  readonly nodes: readonly Node[];
}

/** What is left for Heat to do may have to follow the stack's other servers, as the delete of a replaced one does. */
export const awaitsItsStack = (turn: Turn, { isStackBusy, server, successor, nodes }: Aftermath): boolean =>
  isStackBusy ||
  (server !== undefined && successor !== undefined && nodeOfServer(successor.id, nodes)?.name === turn.node);

export type Ending =
  /** `isReplaced`: its successor is a Ready node of its own, so the cluster is no node short. */
  | { readonly kind: "wait"; readonly for: string; readonly isReplaced?: boolean }
  | { readonly kind: "back" }
  | { readonly kind: "gone"; readonly staleNode: Node | undefined };

const wait = (what: string): Ending => ({ kind: "wait", for: what });

/** Just after a rebuild, the Node still says Ready from before. */
function owesRestart({ before, restarts }: Turn, server: Member, { resource, deployment, nodes }: Aftermath): boolean {
  const isRebuilt = server.imageId !== before.imageId;
  const isTouched = (deployment ?? resource)?.updatedTime !== before.updatedTime;
  const isSameBoot = before.bootId !== undefined && nodeOfServer(server.id, nodes)?.bootId === before.bootId;
  return isSameBoot && (isRebuilt || (restarts && isTouched));
}

function unreadiness(server: Member, nodes: readonly Node[]): string | undefined {
  if (server.status === "off") return `server ${server.name} to be switched on`;
  if (server.status === "deleting") return `server ${server.name} to go`;
  return awaited({ size: 1, members: [server] }, nodes);
}

function endingOfSurvivor(turn: Turn, server: Member, aftermath: Aftermath): Ending {
  if (turn.before.off && server.status === "off") return { kind: "back" };
  if (owesRestart(turn, server, aftermath)) return wait(`node ${turn.node} to restart`);
  const doubt = unreadiness(server, aftermath.nodes);
  return doubt ? wait(doubt) : { kind: "back" };
}

export function endingOf(turn: Turn, aftermath: Aftermath): Ending {
  const { isStackBusy, resource, server, successor, nodes } = aftermath;
  if (isStackBusy || (resource && isBusy(resource))) return wait(`Heat to finish with node ${turn.node}`);
  if (server && successor) {
    const isApart = nodeOfServer(successor.id, nodes)?.name !== turn.node;
    const isReplaced = isApart && !turn.master && unreadiness(successor, nodes) === undefined;
    return { kind: "wait", for: `Heat to delete the server that ${successor.name} replaces`, isReplaced };
  }
  if (server) return endingOfSurvivor(turn, server, aftermath);
  return endingOfDeleted(turn, aftermath);
}

function endingOfDeleted(turn: Turn, { resource, successor, nodes }: Aftermath): Ending {
  if (resource && !successor && !resource.status.startsWith("DELETE"))
    return wait(`Heat to give node ${turn.node} a server`);
  const doubt = successor && unreadiness(successor, nodes);
  if (doubt) return wait(doubt);
  const node = nodeOfServer(turn.serverId, nodes);
  if (successor && node === nodeOfServer(successor.id, nodes)) return { kind: "back" };
  // Under its old name there may be a server of another group member by now.
  const isTakenOver = node?.ready === true && node.bootId !== turn.before.bootId;
  return { kind: "gone", staleNode: isTakenOver ? undefined : node };
}
