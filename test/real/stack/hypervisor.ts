/** Runs each of Nova's servers as one process tree in namespaces of its own, for python/nova_driver.py. */
import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { type Daemon, startDaemon } from "../../sandbox/daemon.ts";
import type { PowerOff } from "../../sandbox/servers.ts";
import { GATEWAY, POD_RANGE, podRangeOf, SERVICE_RANGE } from "./addresses.ts";
import { type Cgroup, createCgroup, inCgroup, removeCgroup } from "./cgroups.ts";
import { SYSTEM_PATH, TOOLS } from "./paths.ts";

const PORT = 7000;
export const HYPERVISOR_URL = `http://127.0.0.1:${PORT}`;
const FILES = join(import.meta.dirname, "server");
const NAMESPACES = ["--pid", "--mount", "--net", "--ipc", "--uts", "--mount-proc"];

/** What Nova's driver says of a server. */
interface Definition {
  readonly id: string;
  readonly name: string;
  readonly imageId: string;
  /** The server's files are in the folder `root` below it. */
  readonly disk: string;
  readonly ports: readonly { readonly mac: string; readonly address: string }[];
  /** In base64. */
  readonly userData: string;
}

export interface Server extends Definition {
  /** Only a server with user data and a port on the bridge's network runs a system. Any other just has power. */
  readonly address: string | undefined;
  readonly nodeLabels: Readonly<Record<string, string>>;
  status: "ACTIVE" | "SHUTOFF";
  bootId: string;
}

interface Events {
  requested: [Server];
  rebuilding: [Server];
  removing: [Server];
  removed: [Server];
  poweredOff: [Server, PowerOff];
}

export class Hypervisor extends EventEmitter<Events> {
  readonly #dir: string;
  readonly #cgroup: Cgroup;
  readonly #servers = new Map<string, Server>();
  readonly #running = new Map<string, { daemon: Daemon; cgroup: Cgroup }>();
  #boots = 0;
  #paused = Promise.resolve();

  constructor(dir: string, cgroup: Cgroup) {
    super();
    this.#dir = dir;
    this.#cgroup = cgroup;
    createServer((request, response) => {
      json(request)
        .then((body) => this.#answer(request.url ?? "", body as Definition & { cause: PowerOff }))
        .then(
          (result) => response.end(JSON.stringify(result ?? null)),
          (error: unknown) => response.writeHead(500).end(String(error)),
        );
    }).listen(PORT, "127.0.0.1");
  }

  list(): Server[] {
    return [...this.#servers.values()];
  }

  /** Every process of the server dies at once, and Nova is not told. */
  async cutPower(id: string): Promise<void> {
    await this.#stop(this.#server(id), "failure");
  }

  /** Until the returned function is called, no server starts, stops or goes, so Nova stays in the middle of its task. */
  pause(): () => void {
    const { promise, resolve } = Promise.withResolvers<undefined>();
    this.#paused = promise;
    return () => resolve(undefined);
  }

  async #answer(action: string, request: Definition & { cause: PowerOff }): Promise<unknown> {
    if (["/start", "/stop", "/remove"].includes(action)) await this.#paused;
    const server = (): Server => this.#server(request.id);
    const actions: Record<string, () => unknown> = {
      "/define": () => this.#define(request),
      "/start": () => this.#start(server()),
      "/stop": () => this.#stop(server(), request.cause),
      "/erase": () => this.emit("rebuilding", server()),
      // Nova also destroys a server whose build failed before it was defined.
      "/remove": () => this.#servers.has(request.id) && this.#remove(server()),
      "/isOn": () => server().status === "ACTIVE",
      "/console": () => readFileSync(this.#consoleOf(server()), "utf8"),
    };
    const act = actions[action];
    if (!act) throw new Error(`The hypervisor has no action ${action}.`);
    return act();
  }

  #server(id: string): Server {
    const server = this.#servers.get(id);
    if (!server) throw new Error(`The hypervisor has no server ${id}.`);
    return server;
  }

  #consoleOf = ({ name, id }: Server): string => join(this.#dir, `${name}-${id}.log`);

  #define(definition: Definition): void {
    const isNew = !this.#servers.has(definition.id);
    const address = definition.ports.find((port) => port.address.startsWith("10.77.0."))?.address;
    const server: Server = { ...definition, address, nodeLabels: {}, status: "SHUTOFF", bootId: "" };
    this.#servers.set(server.id, server);
    writeFileSync(this.#consoleOf(server), "", { flag: "a" });
    if (isNew) this.emit("requested", server);
  }

  #start(server: Server): void {
    if (server.status === "ACTIVE") return;
    server.status = "ACTIVE";
    server.bootId = randomUUID();
    const port = server.ports.find(({ address }) => address === server.address);
    if (!port || server.userData === "") return;
    // The kernel removes the tap of an earlier boot a moment after its processes, so each boot has its own name.
    const boot = `server${++this.#boots}`;
    const cgroup = createCgroup(this.#cgroup, boot);
    const env = {
      PATH: SYSTEM_PATH,
      TOOLS: join(TOOLS, "bin"),
      BASE_LAYERS: `${join(FILES, "os")}:${join(TOOLS, "roots/server")}`,
      DISK: server.disk,
      CONFIG_DRIVE: this.#writeConfigDrive(server, port.address),
      CGROUP: cgroup.join(" "),
      BOOT_ID: server.bootId,
      TAP: boot,
      MAC: port.mac,
      ADDRESS: port.address,
      GATEWAY,
      OWN_POD_RANGE: podRangeOf(port.address),
      ROUTED_RANGES: `${POD_RANGE} ${SERVICE_RANGE}`,
    };
    const args = [
      ...["-c", 'exec "$@" 8</proc/self/ns/net', "sh"],
      ...["unshare", ...NAMESPACES, "--fork", "--kill-child"],
      // The cgroup is joined after the fork, since under v2 a parent that stayed in it would keep controllers from pods.
      ...inCgroup(cgroup, ["unshare", "--cgroup", "bash", join(FILES, "boot.sh")]),
    ];
    const daemon = startDaemon("sh", args, { env, logFile: this.#consoleOf(server) });
    daemon.crashed.catch((error: unknown) => console.error(`The server ${server.name} has crashed.`, error));
    this.#running.set(server.id, { daemon, cgroup });
  }

  #writeConfigDrive({ id, name, userData }: Server, address: string): string {
    const folder = join(this.#dir, id);
    mkdirSync(folder, { recursive: true });
    const metadata = { SERVER_ID: id, NAME: name, ADDRESS: address, OWN_POD_RANGE: podRangeOf(address) };
    const lines = Object.entries(metadata).map(([key, value]) => `${key}='${value}'\n`);
    writeFileSync(join(folder, "meta-data"), lines.join(""));
    writeFileSync(join(folder, "user-data"), userData, "base64");
    return folder;
  }

  async #stop(server: Server, cause: PowerOff): Promise<void> {
    if (server.status !== "ACTIVE") return;
    this.emit("poweredOff", server, cause);
    const running = this.#running.get(server.id);
    this.#running.delete(server.id);
    await running?.daemon.stop();
    await removeCgroup(running?.cgroup ?? []);
    server.status = "SHUTOFF";
  }

  async #remove(server: Server): Promise<void> {
    this.emit("removing", server);
    await this.#stop(server, "remove");
    this.#servers.delete(server.id);
    this.emit("removed", server);
  }
}
