/** Picks the server whose metadata carries the messages. */
import type { ServerWithMetadata } from "../../clients/openstack/nova-metadata.ts";
import { ConfigError } from "../../lib/errors.ts";
import { POOL_LABEL } from "../../engine/model/node-state.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { nodesByServer } from "../../engine/model/server-node-match.ts";
import { isControlPlane } from "../../engine/model/well-known.ts";
import type { Reason } from "../../lib/reasons.ts";

const mailboxFieldError = (reason: Reason, message: string): ConfigError =>
  new ConfigError([{ path: "mailbox", message, reason }]);

/** The first of `candidates` has the newest heartbeat, so a new leader keeps the server that the last one used. */
export function chooseMailboxServer<Candidate extends { readonly server: ServerWithMetadata }>(
  named: string | undefined,
  candidates: readonly Candidate[],
  nodes: readonly Node[],
): Candidate {
  const byServer = nodesByServer(nodes);
  const nodeOf = ({ id }: ServerWithMetadata): Node | undefined => byServer.get(id.toLowerCase());
  if (named === undefined) {
    const master = candidates.find(({ server }) => {
      const node = nodeOf(server);
      return node !== undefined && isControlPlane(node) && !(POOL_LABEL in node.labels);
    });
    if (master) return master;
    throw mailboxFieldError(
      "MailboxUnavailable",
      "is missing, and this project has no control plane server to use. Name a server that no pool replaces.",
    );
  }
  const [candidate, ...duplicates] = candidates.filter(
    ({ server: { id, name } }) => id.toLowerCase() === named || name === named,
  );
  if (!candidate)
    throw mailboxFieldError(
      "UnresolvedReference",
      `this project has no server "${named}". Give the name or the id of one.`,
    );
  if (duplicates.length > 0)
    throw mailboxFieldError(
      "UnresolvedReference",
      `${duplicates.length + 1} servers are named "${named}". Give the id of one.`,
    );
  const pool = nodeOf(candidate.server)?.labels[POOL_LABEL];
  if (pool === undefined) return candidate;
  throw mailboxFieldError(
    "MailboxUnavailable",
    `server ${candidate.server.name} belongs to pool ${pool}, which would replace it. Name one that no pool replaces.`,
  );
}
