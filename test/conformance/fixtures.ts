/** What several cases share, because a real server is costly. Each is made on first use, and left as it was found. */
import { randomBytes } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { until } from "../sandbox/until.ts";
import type { Undo } from "./cloud.ts";
import type { Member } from "./member.ts";

const PUBLIC_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f conformance";
const POLL_MS = 200;
const TIMEOUT_MS = 120_000;

function once<T>(make: () => Promise<T>): () => Promise<T> {
  let made: Promise<T> | undefined;
  return () => (made ??= make());
}

/** Each request costs a real service much CPU, so this asks less often than `until`. */
export const eventually = (what: string, probe) =>
  until(what, async () => (await probe()) || delay(POLL_MS, false), TIMEOUT_MS);

export async function during<T>(condition: Undo | Promise<Undo>, work: () => Promise<T>): Promise<T> {
  const undo = await condition;
  try {
    return await work();
  } finally {
    await undo();
  }
}

export class Fixtures {
  /** Other tests may use the same project, so every name starts with this. */
  readonly prefix = `c${randomBytes(3).toString("hex")}`;
  readonly #member: Member;
  readonly #serverIds: string[] = [];

  constructor(member: Member) {
    this.#member = member;
  }

  name = (rest: string): string => `${this.prefix}-${rest}`;

  readonly flavor = once(() => this.addFlavor("small"));
  readonly image = once(() => this.addImage("old"));
  readonly newImage = once(() => this.addImage("new"));
  readonly network = once(() => this.#member.operator.addNetwork(this.name("net"), { portSecurity: true }));
  readonly openNetwork = once(() => this.#member.operator.addNetwork(this.name("open"), { portSecurity: false }));
  readonly securityGroup = once(() => this.#member.operator.addSecurityGroup(this.name("nodes")));

  readonly keyPair = once(async () => {
    await this.#member.compute.read("POST os-keypairs", {
      keypair: { name: this.name("key"), public_key: PUBLIC_KEY },
    });
    return this.name("key");
  });

  readonly serverGroup = once(async () => {
    const server_group = { name: this.name("apart"), policies: ["anti-affinity"] };
    return (await this.#member.compute.read("POST os-server-groups", { server_group })).server_group.id;
  });

  /** It has every setting that a pool can give to a server that boots from an image. */
  readonly server = once(async () => {
    const settings = {
      security_groups: [{ name: await this.securityGroup() }],
      key_name: await this.keyPair(),
      availability_zone: "nova",
      config_drive: true,
      user_data: btoa("#cloud-config"),
      metadata: { "node-rollout:pool": "workers" },
      group: await this.serverGroup(),
    };
    return (await this.boot("plain", settings)).id;
  });

  readonly volumeBackedServer = once(async () => {
    const disk = await this.bootVolume({ volume_type: "__DEFAULT__" });
    return (await this.boot("on-volume", disk, "2.67")).id;
  });

  addFlavor(name: string, sizes = {}): Promise<string> {
    return this.#member.operator.addFlavor({ name: this.name(name), vcpus: 1, ramMiB: 256, diskGiB: 1, ...sizes });
  }

  addImage(name: string, options = {}): Promise<string> {
    return this.#member.operator.addImage({ name: this.name(name), visibility: "private", ...options });
  }

  async addPort(port = {}) {
    return (await this.#member.network.read("POST ports", { port: { network_id: await this.network(), ...port } }))
      .port;
  }

  /** The settings with which a server boots from a new volume. */
  async bootVolume(device = {}) {
    const root = { boot_index: 0, source_type: "image", uuid: await this.image(), destination_type: "volume" };
    const mapping = { ...root, volume_size: 1, delete_on_termination: true, ...device };
    return { imageRef: undefined, block_device_mapping_v2: [mapping] };
  }

  /** Asks for a server, and returns Nova's answer. */
  async create(name: string, settings = {}, microversion?: string) {
    const reply = await this.#member.compute.call("POST servers", await this.#bodyOf(name, settings), microversion);
    if (reply.status === 202) this.#serverIds.push(reply.body.server.id);
    return reply;
  }

  /** Returns Nova's record of the server once it is ACTIVE or in ERROR. */
  async boot(name: string, settings = {}, microversion?: string) {
    const id = await this.#member.nova.createServer(await this.#bodyOf(name, settings), microversion);
    this.#serverIds.push(id);
    return this.settled(id);
  }

  async show(id: string, microversion?: string) {
    return (await this.#member.compute.read(`GET servers/${id}`, undefined, microversion)).server;
  }

  act(id: string, action: object, microversion?: string) {
    return this.#member.compute.call(`POST servers/${id}/action`, action, microversion);
  }

  settled(id: string) {
    return eventually(`server ${id} to end its task`, async () => {
      const server = await this.show(id);
      return server.status !== "BUILD" && server["OS-EXT-STS:task_state"] === null && server;
    });
  }

  async remove(id: string): Promise<void> {
    const { compute } = this.#member;
    await compute.call(`DELETE servers/${id}`);
    await eventually(`server ${id} to go`, async () => (await compute.call(`GET servers/${id}`)).status === 404);
  }

  async removeServers(): Promise<void> {
    await Promise.all(this.#serverIds.map((id) => this.remove(id)));
  }

  async #bodyOf(name: string, { group, ...settings }) {
    const [flavorRef, imageRef, uuid] = await Promise.all([this.flavor(), this.image(), this.network()]);
    const server = { name: this.name(name), flavorRef, imageRef, networks: [{ uuid }], ...settings };
    return { server, ...(group && { "os:scheduler_hints": { group } }) };
  }
}
