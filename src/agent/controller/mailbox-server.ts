/** Picks the server whose metadata carries the messages. Pure. */
import type { ServerWithMetadata } from "../../clients/openstack/nova-metadata.ts";
import { ConfigError } from "../../lib/errors.ts";
import { POOL_LABEL } from "../../engine/model/node-state.ts";
import type { Node } from "../../engine/model/cluster.ts";

const CONTROL_PLANE_LABELS = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

const mailboxFieldError = (message: string): ConfigError => new ConfigError([{ path: "mailbox", message }]);

/** `sites` has the one that bears the newest card first, so that a successor stays where its predecessor was. */
export function chooseMailboxServer<Site extends { readonly server: ServerWithMetadata }>(
  named: string | undefined,
  candidates: readonly Site[],
  nodes: readonly Node[],
): Site {
  const byServer = new Map(nodes.flatMap((node) => [[node.machineId, node] as const, [node.serverId, node] as const]));
  const labelsOf = ({ id }: ServerWithMetadata): Node["labels"] => byServer.get(id.toLowerCase())?.labels ?? {};
  if (named === undefined) {
    const master = candidates.find(({ server }) => {
      const labels = labelsOf(server);
      return CONTROL_PLANE_LABELS.some((key) => key in labels) && !(POOL_LABEL in labels);
    });
    if (master) return master;
    throw mailboxFieldError(
      "is missing, and this project has no control plane server to use. Name a server that no pool replaces.",
    );
  }
  const [candidate, ...duplicates] = candidates.filter(
    ({ server: { id, name } }) => id.toLowerCase() === named || name === named,
  );
  if (!candidate) throw mailboxFieldError(`this project has no server "${named}". Give the name or the id of one.`);
  if (duplicates.length > 0)
    throw mailboxFieldError(`${duplicates.length + 1} servers are named "${named}". Give the id of one.`);
  const pool = labelsOf(candidate.server)[POOL_LABEL];
  if (pool === undefined) return candidate;
  throw mailboxFieldError(
    `server ${candidate.server.name} belongs to pool ${pool}, which would replace it. Name one that no pool replaces.`,
  );
}
