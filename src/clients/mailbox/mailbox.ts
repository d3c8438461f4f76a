/** One cluster's messages, in the metadata of one server. A write may be lost, so each side repeats what is missing. */
import PQueue from "p-queue";
import type { OpenStack } from "../openstack/index.ts";
import { type Metadata, ServerMetadata, type ServerWithMetadata } from "../openstack/nova-metadata.ts";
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

  /** Returns undefined if the slot is empty, is half written, or has a format that this release does not read. */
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

  /** Reads the server that has the agent's heartbeat. Returns undefined if no server has one. */
  async read(): Promise<MailboxSnapshot | undefined> {
    const known = this.#server === undefined ? undefined : await this.readAt(this.#server);
    if (known?.get(HEARTBEAT_SLOT)) return known;
    const [newest] = (await this.readAllServers())
      .map(({ snapshot }) => snapshot)
      .filter((snapshot) => snapshot.get(HEARTBEAT_SLOT));
    this.#server = newest?.server;
    return newest;
  }

  /** Returns undefined if the server is gone. */
  async readAt(server: string): Promise<MailboxSnapshot | undefined> {
    const metadata = await this.#store.read(server);
    return metadata && this.#snapshotOf(server, metadata);
  }

  /** Reads every server of the project. The one with the newest heartbeat comes first. */
  async readAllServers(): Promise<{ server: ServerWithMetadata; snapshot: MailboxSnapshot }[]> {
    const all = (await this.#store.servers()).map((server) => ({
      server,
      snapshot: this.#snapshotOf(server.id, server.metadata),
    }));
    return all.sort((a, b) => (b.snapshot.get(HEARTBEAT_SLOT)?.at ?? 0) - (a.snapshot.get(HEARTBEAT_SLOT)?.at ?? 0));
  }

  /** Sends only what `snapshot` lacks. An undefined value empties the slot. */
  async put<T>(snapshot: MailboxSnapshot, slot: MailboxSlot<T>, value: T | undefined): Promise<void> {
    const items = value === undefined ? {} : encodeSlot(slot.name, value);
    if (Object.entries(items).some(([key, item]) => snapshot.items[key] !== item)) {
      const prefixed = Object.fromEntries(Object.entries(items).map(([key, item]) => [this.#prefix + key, item]));
      await this.#writes.add(() => this.#store.merge(snapshot.server, prefixed));
    }
    await this.#remove(
      snapshot,
      slotKeys(slot.name, snapshot.items).filter((key) => !(key in items)),
    );
  }

  clear(snapshot: MailboxSnapshot): Promise<void> {
    return this.#remove(snapshot, Object.keys(snapshot.items));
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
