import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Authority } from "../cluster/certificate.ts";
import { type Daemon, startDaemon } from "../daemon.ts";

export interface EtcdSettings {
  readonly dir: string;
  readonly authority: Authority;
  readonly caFile: string;
  readonly clientPort: number;
  readonly peerPort: number;
}

/** One etcd on one server's disk. */
export class Member {
  readonly name: string;
  readonly address: string;
  readonly peerUrl: string;
  readonly #settings: EtcdSettings;
  readonly #dir: string;
  /** The flags are set once the member has been added. After a restart etcd ignores them and reads its data. */
  #joinFlags: readonly string[] | undefined;
  #daemon: Daemon | undefined;
  #stopped: Promise<unknown> = Promise.resolve();

  constructor(name: string, address: string, settings: EtcdSettings) {
    this.name = name;
    this.address = address;
    this.peerUrl = `https://${address}:${settings.peerPort}`;
    this.#settings = settings;
    this.#dir = mkdtempSync(join(settings.dir, `${name}-`));
    // Peers check the address that a connection comes from, which on loopback is 127.0.0.1.
    const { cert, key } = settings.authority.issue(name, [address, "127.0.0.1"]);
    writeFileSync(join(this.#dir, "cert.pem"), cert);
    writeFileSync(join(this.#dir, "key.pem"), key);
  }

  get hasJoined(): boolean {
    return this.#joinFlags !== undefined;
  }

  get isRunning(): boolean {
    return this.#daemon !== undefined;
  }

  /** `peers` are the name and the peer URL of every member, this one included. */
  configure(state: "new" | "existing", peers: readonly Pick<Member, "name" | "peerUrl">[]): void {
    const cluster = peers.map(({ name, peerUrl }) => `${name}=${peerUrl}`).join(",");
    this.#joinFlags = [`--initial-cluster=${cluster}`, `--initial-cluster-state=${state}`];
  }

  start(): void {
    if (this.#daemon || !this.#joinFlags) return;
    const options = { logFile: join(this.#dir, "etcd.log"), env: { PATH: process.env.PATH } };
    const daemon = (this.#daemon = startDaemon("etcd", [...this.#flags(), ...this.#joinFlags], options));
    // A member that has been removed from the cluster exits, which is no error.
    daemon.crashed.catch(() => {
      if (this.#daemon === daemon) this.#daemon = undefined;
    });
  }

  /** Kills etcd with no warning, as a power cut does. */
  async kill(): Promise<void> {
    this.#stopped = Promise.all([this.#stopped, this.#daemon?.stop()]);
    this.#daemon = undefined;
    await this.#stopped;
  }

  #flags(): string[] {
    const clientUrl = `https://${this.address}:${this.#settings.clientPort}`;
    const tls = ["", "peer-"].flatMap((side) => [
      `--${side}cert-file=${join(this.#dir, "cert.pem")}`,
      `--${side}key-file=${join(this.#dir, "key.pem")}`,
      `--${side}trusted-ca-file=${this.#settings.caFile}`,
      `--${side}client-cert-auth`,
    ]);
    return [
      `--name=${this.name}`,
      `--data-dir=${join(this.#dir, "data")}`,
      `--listen-client-urls=${clientUrl}`,
      `--advertise-client-urls=${clientUrl}`,
      `--listen-peer-urls=${this.peerUrl}`,
      `--initial-advertise-peer-urls=${this.peerUrl}`,
      "--pre-vote",
      ...tls,
    ];
  }
}
