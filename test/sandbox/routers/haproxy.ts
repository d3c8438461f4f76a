import { mkdtempSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { type Daemon, startDaemon } from "../daemon.ts";
import { until } from "../until.ts";

export interface Target {
  readonly id: string;
  readonly address: string;
  readonly protocol_port: number;
  readonly weight: number;
  readonly admin_state_up: boolean;
}

/** Unlike an amphora's, it never tries another server, so that every request sent to the wrong one is seen to fail. */
const configOf = (socket: string, ports: ReadonlyMap<string, number>): string =>
  [
    `global\n  stats socket ${socket} level admin\n  nbthread 1\n  maxconn 200`,
    "defaults\n  mode http\n  retries 0\n  option http-server-close\n  balance roundrobin",
    "  timeout connect 30s\n  timeout client 60s\n  timeout server 60s",
    ...[...ports].map(([backend, port]) => `listen ${backend}\n  bind 127.0.0.1:${port}`),
    "",
  ].join("\n");

/** A real HAProxy, changed through its runtime API. */
export class HaProxy {
  readonly #socket: string;
  readonly #daemon: Daemon;

  private constructor(socket: string, daemon: Daemon) {
    this.#socket = socket;
    this.#daemon = daemon;
  }

  /** `ports` has the loopback port of each backend. */
  static async start(parent: string, ports: ReadonlyMap<string, number>): Promise<HaProxy> {
    const dir = mkdtempSync(join(parent, "haproxy-"));
    const [socket, config] = [join(dir, "admin.sock"), join(dir, "haproxy.cfg")];
    writeFileSync(config, configOf(socket, ports));
    const daemon = startDaemon("haproxy", ["-db", "-f", config], { logFile: join(dir, "haproxy.log") });
    const proxy = new HaProxy(socket, daemon);
    await Promise.race([daemon.crashed, until("HAProxy", () => proxy.#ask("show info").catch(() => undefined))]);
    return proxy;
  }

  /** A checked server takes no request until its checks have passed. */
  async add(backend: string, target: Target, checked: boolean): Promise<void> {
    const server = `${backend}/${target.id}`;
    const check = checked ? "check inter 100ms rise 2 fall 2" : "";
    await this.#order(`add server ${server} ${target.address}:${target.protocol_port} weight 0 ${check}`);
    await this.#order(`enable server ${server}`);
    if (checked) await this.#order(`enable health ${server}; set server ${server} health down`);
    await this.update(backend, target);
  }

  async update(backend: string, { id, weight, admin_state_up }: Target): Promise<void> {
    await this.#order(`${admin_state_up ? "enable" : "disable"} server ${backend}/${id}`);
    await this.#order(`set weight ${backend}/${id} ${weight}`);
  }

  /** It stays in maintenance, as HAProxy deletes no server that has a connection. */
  remove(backend: string, { id }: Target): Promise<void> {
    return this.#order(`disable server ${backend}/${id}`);
  }

  /** HAProxy's own word for each server, such as "UP", "DRAIN" or "no check". */
  async statuses(): Promise<Map<string, string>> {
    const [header = [], ...rows] = (await this.#ask("show stat")).split("\n").map((line) => line.split(","));
    const [name, status] = [header.indexOf("svname"), header.indexOf("status")];
    return new Map(rows.map((row) => [row[name] ?? "", row[status] ?? ""]));
  }

  stop(): Promise<void> {
    return this.#daemon.stop();
  }

  async #order(command: string): Promise<void> {
    const answer = (await this.#ask(command)).trim();
    if (!["", "New server registered."].includes(answer)) throw new Error(`HAProxy refused "${command}": ${answer}`);
  }

  #ask(command: string): Promise<string> {
    const socket = connect(this.#socket);
    socket.write(`${command}\n`);
    return text(socket);
  }
}
