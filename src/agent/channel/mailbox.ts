/** One cluster's messages, in the metadata of one server. A write may be lost, so each side repeats what is missing. */
import PQueue from "p-queue";
import type { OpenStack } from "../../clients/openstack/index.ts";
import { type Metadata, ServerMetadata, type ServerWithMetadata } from "../../clients/openstack/nova-metadata.ts";
import { shortDigest, slotKeys, encodeSlot, decodeSlot } from "./encoding.ts";
import { HEARTBEAT_SLOT, type MailboxSlot } from "./messages.ts";

export type MetadataStore = Pick<ServerMetadata, "servers" | "read" | "merge" | "remove">;

/** A mailbox as one read found it. */
export class MailboxSnapshot {
  readonly server: string;
  readonly items: Metadata;

  /** `items` are without the cluster's prefix. */
  constructor(server: string, items: Metadata) {
    this.server = server;
    this.items = items;
  }

  /** Undefined if the slot is empty or torn, or in a format that this release does not read. */
  get<T>({ name, schema }: MailboxSlot<T>): T | undefined {
    return schema.safeParse(decodeSlot(name, this.items)).data;
  }
}

export class Mailbox {
  readonly #store: MetadataStore;
  readonly #prefix: string;
  /** Two writes at once would lose one of them. */
  readonly #writes = new PQueue({ concurrency: 1 });
  #server: string | undefined;

  constructor(store: MetadataStore, clusterId: string) {
    this.#store = store;
    this.#prefix = `node-rollout:${shortDigest(clusterId)}:`;
  }

  /** From the server that bears the agent's card. Undefined if none does. */
  async read(): Promise<MailboxSnapshot | undefined> {
    const known = this.#server === undefined ? undefined : await this.readAt(this.#server);
    if (known?.get(HEARTBEAT_SLOT)) return known;
    const [newest] = (await this.readAllServers()).map(({ mail }) => mail).filter((mail) => mail.get(HEARTBEAT_SLOT));
    this.#server = newest?.server;
    return newest;
  }

  /** Undefined if the server is gone. */
  async readAt(server: string): Promise<MailboxSnapshot | undefined> {
    const metadata = await this.#store.read(server);
    return metadata && this.#snapshotOf(server, metadata);
  }

  /** Every server of the project, that with the newest card first. */
  async readAllServers(): Promise<{ server: ServerWithMetadata; mail: MailboxSnapshot }[]> {
    const all = (await this.#store.servers()).map((server) => ({
      server,
      mail: this.#snapshotOf(server.id, server.metadata),
    }));
    return all.sort((a, b) => (b.mail.get(HEARTBEAT_SLOT)?.at ?? 0) - (a.mail.get(HEARTBEAT_SLOT)?.at ?? 0));
  }

  /** Sends only what `mail` lacks. An undefined value empties the slot. */
  async put<T>(mail: MailboxSnapshot, slot: MailboxSlot<T>, value: T | undefined): Promise<void> {
    const items = value === undefined ? {} : encodeSlot(slot.name, value);
    if (Object.entries(items).some(([key, item]) => mail.items[key] !== item)) {
      const prefixed = Object.fromEntries(Object.entries(items).map(([key, item]) => [this.#prefix + key, item]));
      await this.#writes.add(() => this.#store.merge(mail.server, prefixed));
    }
    await this.#remove(
      mail,
      slotKeys(slot.name, mail.items).filter((key) => !(key in items)),
    );
  }

  clear(mail: MailboxSnapshot): Promise<void> {
    return this.#remove(mail, Object.keys(mail.items));
  }

  async #remove({ server }: MailboxSnapshot, keys: readonly string[]): Promise<void> {
    for (const key of keys) await this.#writes.add(() => this.#store.remove(server, this.#prefix + key));
  }

  #snapshotOf(server: string, metadata: Metadata): MailboxSnapshot {
    const own = Object.entries(metadata).filter(([key]) => key.startsWith(this.#prefix));
    return new MailboxSnapshot(
      server,
      Object.fromEntries(own.map(([key, item]) => [key.slice(this.#prefix.length), item])),
    );
  }
}

export const mailboxOf = (cloud: OpenStack, clusterId: string): Mailbox =>
  new Mailbox(new ServerMetadata(cloud.session), clusterId);
