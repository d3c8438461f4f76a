/** One cluster's messages, in the metadata of one server. A write may be lost, so each side repeats what is missing. */
import PQueue from "p-queue";
import type { OpenStack } from "../../clients/openstack/index.ts";
import { type Metadata, ServerMetadata, type TaggedServer } from "../../clients/openstack/nova-metadata.ts";
import { digestOf, keysOf, pack, unpack } from "./encoding.ts";
import { CARD, type Slot } from "./messages.ts";

export type Store = Pick<ServerMetadata, "servers" | "read" | "merge" | "remove">;

/** A mailbox as one read found it. */
export class Mail {
  readonly server: string;
  readonly items: Metadata;

  /** `items` are without the cluster's prefix. */
  constructor(server: string, items: Metadata) {
    this.server = server;
    this.items = items;
  }

  /** Undefined if the slot is empty or torn, or in a format that this release does not read. */
  get<T>({ name, schema }: Slot<T>): T | undefined {
    return schema.safeParse(unpack(name, this.items)).data;
  }
}

export class Mailbox {
  readonly #store: Store;
  readonly #prefix: string;
  /** Two writes at once would lose one of them. */
  readonly #writes = new PQueue({ concurrency: 1 });
  #server: string | undefined;

  constructor(store: Store, clusterId: string) {
    this.#store = store;
    this.#prefix = `node-rollout:${digestOf(clusterId)}:`;
  }

  /** From the server that bears the agent's card. Undefined if none does. */
  async read(): Promise<Mail | undefined> {
    const known = this.#server === undefined ? undefined : await this.readAt(this.#server);
    if (known?.get(CARD)) return known;
    const [newest] = (await this.everywhere()).map(({ mail }) => mail).filter((mail) => mail.get(CARD));
    this.#server = newest?.server;
    return newest;
  }

  /** Undefined if the server is gone. */
  async readAt(server: string): Promise<Mail | undefined> {
    const metadata = await this.#store.read(server);
    return metadata && this.#mailIn(server, metadata);
  }

  /** Every server of the project, that with the newest card first. */
  async everywhere(): Promise<{ server: TaggedServer; mail: Mail }[]> {
    const all = (await this.#store.servers()).map((server) => ({
      server,
      mail: this.#mailIn(server.id, server.metadata),
    }));
    return all.sort((a, b) => (b.mail.get(CARD)?.at ?? 0) - (a.mail.get(CARD)?.at ?? 0));
  }

  /** Sends only what `mail` lacks. An undefined value empties the slot. */
  async put<T>(mail: Mail, slot: Slot<T>, value: T | undefined): Promise<void> {
    const items = value === undefined ? {} : pack(slot.name, value);
    if (Object.entries(items).some(([key, item]) => mail.items[key] !== item)) {
      const prefixed = Object.fromEntries(Object.entries(items).map(([key, item]) => [this.#prefix + key, item]));
      await this.#writes.add(() => this.#store.merge(mail.server, prefixed));
    }
    await this.#remove(
      mail,
      keysOf(slot.name, mail.items).filter((key) => !(key in items)),
    );
  }

  clear(mail: Mail): Promise<void> {
    return this.#remove(mail, Object.keys(mail.items));
  }

  async #remove({ server }: Mail, keys: readonly string[]): Promise<void> {
    for (const key of keys) await this.#writes.add(() => this.#store.remove(server, this.#prefix + key));
  }

  #mailIn(server: string, metadata: Metadata): Mail {
    const own = Object.entries(metadata).filter(([key]) => key.startsWith(this.#prefix));
    return new Mail(server, Object.fromEntries(own.map(([key, item]) => [key.slice(this.#prefix.length), item])));
  }
}

export const mailboxOf = (cloud: OpenStack, clusterId: string): Mailbox =>
  new Mailbox(new ServerMetadata(cloud.session), clusterId);
