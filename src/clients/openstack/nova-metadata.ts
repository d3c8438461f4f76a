/** Nova's key-value store on a server. */
import { z } from "zod";
import { transientError, RolloutError } from "../../lib/errors.ts";
import { hasStatus, unlessMissing } from "./http/reply.ts";
import { nextLink, ServiceClient } from "./http/service-client.ts";
import type { Session } from "./http/session.ts";
import { NOVA } from "./service-types.ts";

export type Metadata = Readonly<Record<string, string>>;

export interface ServerWithMetadata {
  readonly id: string;
  readonly name: string;
  readonly metadata: Metadata;
}

const metadata = z.record(z.string(), z.string()).default({});
const page = z
  .object({
    servers: z.array(z.object({ id: z.string(), name: z.string().default(""), metadata })),
    servers_links: nextLink,
  })
  .transform(({ servers, servers_links }) => ({ items: servers, next: servers_links }));

// https://github.com/openstack/nova/blob/master/nova/api/openstack/compute/server_metadata.py
const NO_SUCH_SERVER = /^Instance \S+ could not be found|^Server does not exist/i;
const NO_SUCH_ITEM = /^Metadata item was not found/i;

const pathOf = (server: string): string => `servers/${encodeURIComponent(server)}/metadata`;

/** The server has no room for more items. */
export class MetadataFullError extends RolloutError {}

function translateError(error: unknown): never {
  if (hasStatus(error, 403, 413) && /quota|metadata items/i.test(error.detail)) {
    throw new MetadataFullError(
      "MailboxUnavailable",
      `Nova has no room for more metadata: ${error.detail.replace(/\.$/, "")}. Raise the quota metadata_items.`,
    );
  }
  // Nova refuses to change the metadata of a server that is building, in error or locked.
  throw hasStatus(error, 409) ? transientError("CloudOperationPending", error.message) : error;
}

export class ServerMetadata {
  readonly #service: ServiceClient;

  constructor(session: Session) {
    this.#service = new ServiceClient(session, NOVA);
  }

  servers(): Promise<ServerWithMetadata[]> {
    return this.#service.list("servers/detail", page);
  }

  /** Returns undefined if the server is gone. */
  async read(server: string): Promise<Metadata | undefined> {
    return (await unlessMissing(this.#service.get(pathOf(server), z.object({ metadata })), NO_SUCH_SERVER))?.metadata;
  }

  /** Nova reads all items and writes all back, so this can undo another client's write of the same instant. */
  async merge(server: string, items: Metadata): Promise<void> {
    await this.#service
      .send("POST", pathOf(server), { body: { metadata: items }, repeatable: true })
      .catch(translateError);
  }

  async remove(server: string, key: string): Promise<void> {
    const removal = this.#service.send("DELETE", `${pathOf(server)}/${encodeURIComponent(key)}`, { repeatable: true });
    await unlessMissing(removal.catch(translateError), NO_SUCH_ITEM);
  }
}
