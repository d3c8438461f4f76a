/** Real etcd members that live and die with simulated servers. The sandbox's API server does not use them. */
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { createAuthority } from "../cluster/certificate.ts";
import { nodeNameOf } from "../cluster/node-status.ts";
import { freePort } from "../daemon.ts";
import type { PowerOn, Server, Servers } from "../servers.ts";
import { until } from "../until.ts";
import { EtcdClient, type Listed } from "./client.ts";
import { Member, type EtcdSettings } from "./member.ts";
import { type EtcdRecord, Watcher } from "./watcher.ts";

export type { EtcdRecord };

export interface EtcdOptions {
  readonly dir: string;
  readonly servers: Servers;
  /** The matching servers that run now start the cluster, and those that boot later join it. */
  readonly hostsMember: (server: Server) => boolean;
  /** Another cluster, whose CA and ports this one shares. */
  readonly like?: Etcd;
}

const JOIN_RETRY_MS = 250;

export class Etcd {
  /** The client port, and the paths of the files that a client needs. */
  readonly access: { readonly port: number; readonly ca: string; readonly cert: string; readonly key: string };
  /** A server on one of these images has its member added, and never starts it. */
  readonly brokenImages = new Set<string>();
  readonly client: EtcdClient;
  readonly #options: EtcdOptions;
  readonly #settings: EtcdSettings;
  /** By server id. */
  readonly #members = new Map<string, Member>();
  #watcher: Watcher | undefined;

  constructor(options: EtcdOptions, ports: Pick<EtcdSettings, "clientPort" | "peerPort">) {
    const dir = mkdtempSync(join(options.dir, "etcd-"));
    const kin = options.like && options.like.#settings;
    const { authority, clientPort, peerPort } = kin ?? { authority: createAuthority("etcd-ca"), ...ports };
    const texts = { ca: authority.cert, ...authority.issue("client") };
    const file = (name: keyof typeof texts): string => {
      writeFileSync(join(dir, `${name}.pem`), texts[name]);
      return join(dir, `${name}.pem`);
    };
    this.access = { port: clientPort, ca: file("ca"), cert: file("cert"), key: file("key") };
    this.client = new EtcdClient(texts, clientPort);
    this.#options = options;
    this.#settings = { dir, authority, caFile: this.access.ca, clientPort, peerPort };

    const founders = options.servers
      .list()
      .filter((server) => server.status === "ACTIVE" && options.hostsMember(server));
    const members = founders.map((server) => this.#install(server));
    for (const member of members) member.configure("new", members);
    for (const member of members) member.start();
    options.servers.on("poweredOn", this.#onPowerOn).on("poweredOff", this.crash);
  }

  /** The addresses at which an etcd runs, the oldest first. */
  readonly running = (): string[] =>
    [...this.#members.values()].filter(({ isRunning }) => isRunning).map(({ address }) => address);

  /** Kills a server's etcd, whether or not the server runs on. */
  readonly crash = ({ id }: Server): void => {
    void this.#members.get(id)?.kill();
    this.#watcher?.count();
  };

  revive({ id }: Server): void {
    this.#members.get(id)?.start();
  }

  /** Waits until every etcd that runs takes writes. */
  async untilServing(): Promise<void> {
    for (const address of this.running()) {
      await until(`etcd at ${address}`, () => this.client.call([address], "kv/put", { key: btoa("ready") }));
    }
  }

  /** Starts a new record. */
  async watch(): Promise<void> {
    await this.#watcher?.stop();
    this.#watcher = new Watcher(this.client, this.running);
    await this.#watcher.record();
  }

  record(): Promise<EtcdRecord> {
    if (!this.#watcher) throw new Error("Call watch() first.");
    return this.#watcher.record();
  }

  async stop(): Promise<void> {
    this.#options.servers.off("poweredOn", this.#onPowerOn).off("poweredOff", this.crash);
    await this.#watcher?.stop();
    const members = [...this.#members.values()];
    this.#members.clear();
    await Promise.all([this.client.close(), ...members.map((member) => member.kill())]);
  }

  readonly #onPowerOn = (server: Server, cause: PowerOn): void => {
    if (!this.#options.hostsMember(server) || !server.mayJoin) return;
    const kept = cause === "rebuild" ? undefined : this.#members.get(server.id);
    if (kept?.hasJoined) kept.start();
    else void this.#join(server, kept ?? this.#install(server));
  };

  #install(server: Server): Member {
    const member = new Member(nodeNameOf(server), server.address, this.#settings);
    this.#members.delete(server.id);
    this.#members.set(server.id, member);
    return member;
  }

  /** Joins as kubeadm does. It retries, because etcd refuses while a member is down or already has this address. */
  async #join(server: Server, member: Member): Promise<void> {
    const { bootId } = server;
    const isWanted = (): boolean =>
      this.#members.get(server.id) === member &&
      server.bootId === bootId &&
      server.status === "ACTIVE" &&
      !server.deleting;
    // The watcher polls, so it could otherwise miss the member list as it is before this member joins.
    await this.#watcher?.record();
    while (isWanted()) {
      const body = { peerURLs: [member.peerUrl] };
      const added = await this.client.call<{ members: Listed[] }>(this.running(), "cluster/member/add", body);
      if (!added) {
        await delay(JOIN_RETRY_MS);
        continue;
      }
      if (!isWanted() || this.brokenImages.has(server.imageId)) return;
      const peers = added.members.map(({ ID, name, peerURLs: [peerUrl = ""] }) => ({
        name: peerUrl === member.peerUrl ? member.name : (name ?? ID),
        peerUrl,
      }));
      member.configure("existing", peers);
      member.start();
      return;
    }
  }
}

/** Resolves once the initial members accept writes and are being watched. */
export async function startEtcd(options: EtcdOptions): Promise<Etcd> {
  const [clientPort, peerPort] = await Promise.all([freePort(), freePort()]);
  const etcd = new Etcd(options, { clientPort, peerPort });
  try {
    await etcd.untilServing();
    await etcd.watch();
    return etcd;
  } catch (error) {
    await etcd.stop();
    throw error;
  }
}
