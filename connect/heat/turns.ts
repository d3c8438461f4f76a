/** Whose turn it is, and when a turn is over. Pure. */
import { isBusy, type Resource } from "../../openstack/heat-records.ts";
import type { Member } from "../../rollout/model/cloud.ts";
import type { Node } from "../../rollout/model/cluster.ts";
import { awaited } from "../guard/nodes.ts";
import { journalOf } from "../shape.ts";
import type { Turn } from "./ledger.ts";
import type { Pause } from "./pauses.ts";

const MASTER_LABELS = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

const hasMasterLabel = ({ labels }: Node): boolean => MASTER_LABELS.some((key) => Object.hasOwn(labels, key));
export const isMaster = (node: Node, { resource }: Pause): boolean =>
  hasMasterLabel(node) || resource.startsWith("kube-master");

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

/** A turn lasts until its stack is at rest, which that cannot be while it has a server that waits for the turn. */
export function deadlockOf(node: Node, { stack }: Pause, turns: readonly Turn[]): string | undefined {
  const [first] = turns;
  if (!first || !turns.every((turn) => turn.stack.id === stack.id)) return undefined;
  return (
    `Nodes ${first.node} and ${node.name} are servers of the same stack ${stack.name}, so each waits for the other ` +
    "until it times out. Give each server a nested stack of its own, or raise heat.maxUnavailable to their number."
  );
}

/** What became of a server after its hook was cleared. */
export interface Aftermath {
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

export type Ending =
  | { readonly kind: "wait"; readonly for: string }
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
  const { isStackBusy, resource, server, successor } = aftermath;
  if (isStackBusy || (resource && isBusy(resource))) return wait(`Heat to finish with node ${turn.node}`);
  if (server && successor) return wait(`Heat to delete the server that ${successor.name} replaces`);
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
