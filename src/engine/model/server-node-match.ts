/**
 * Which Node belongs to which server.
 *
 * A Node names up to two servers. Its provider id cannot change, so a new server that takes over the Node's name
 * changes only the machine id. The Node then belongs to both: the old server's id still finds it for its removal.
 */
import type { Node } from "./cluster.ts";

/** The ids of the servers that a Node names, with the one that runs its kubelet first. */
export const serverIdsOf = ({ machineId, serverId }: Node): string[] =>
  [machineId, serverId].filter((id) => id !== undefined);

export const namesServer = ({ machineId, serverId }: Node, id: string): boolean => machineId === id || serverId === id;

export const isRunByServer = (node: Node, id: string): boolean => serverIdsOf(node)[0] === id;

/** A server that has changed its host name has a stale Node too, so a Ready Node comes first. */
function isBetterMatch(id: string, node: Node, other: Node): boolean {
  if (node.ready !== other.ready) return node.ready;
  if (isRunByServer(node, id) !== isRunByServer(other, id)) return isRunByServer(node, id);
  return node.name < other.name;
}

/** The result does not depend on the order of `nodes`. */
export function nodeOfServer(id: string, nodes: Iterable<Node>): Node | undefined {
  let best: Node | undefined;
  for (const node of nodes) if (namesServer(node, id) && (!best || isBetterMatch(id, node, best))) best = node;
  return best;
}

/** Gives the result of `nodeOfServer` for every server, in one pass. */
export function nodesByServer(nodes: Iterable<Node>): Map<string, Node> {
  const byServer = new Map<string, Node>();
  for (const node of nodes) {
    for (const id of serverIdsOf(node)) {
      const best = byServer.get(id);
      if (!best || isBetterMatch(id, node, best)) byServer.set(id, node);
    }
  }
  return byServer;
}
