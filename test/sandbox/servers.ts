import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { nextAddress } from "./addresses.ts";

/** How a server behaves once it runs an image. */
export interface ImageBehaviour {
  /** The Node registers but never turns Ready ("not-ready"), or never registers ("absent"). */
  readonly node?: "not-ready" | "absent";
  /** Pods on the node that crash instead of turning Ready: those of DaemonSets, or all the others. */
  readonly crashes?: "daemonsets" | "workloads";
  /** Its console log shows its user data, as text and as base64. */
  readonly echoesUserData?: boolean;
  /** Defaults to the API server's version. */
  readonly kubeletVersion?: string;
  readonly osImage?: string;
  readonly kernelVersion?: string;
}

export interface Flavor {
  readonly id: string;
  readonly name: string;
  readonly vcpus: number;
  readonly ramMiB: number;
  /** With 0, a member can boot only from a volume. @defaultValue 40 */
  readonly diskGiB?: number;
  readonly extraSpecs?: Readonly<Record<string, string>>;
  /** Extended resources that the node offers, such as `{ "nvidia.com/gpu": "1" }`. */
  readonly resources?: Readonly<Record<string, string>>;
}

export interface ServerRequest {
  readonly id?: string;
  readonly name: string;
  readonly imageId: string;
  readonly behaviour: ImageBehaviour;
  readonly flavor: Flavor;
  readonly zone: string;
  /** What the kubelet registers with. */
  readonly nodeLabels: Readonly<Record<string, string>>;
  readonly nodeTaints: readonly { readonly key: string; readonly value?: string; readonly effect: string }[];
  /** The server goes to ERROR with this message instead of booting. */
  readonly fault?: string;
  /** Defaults to a new loopback address. */
  readonly address?: string;
  /** In plain text. A server that has any must find the present join token in it. */
  readonly userData?: string;
  /** As in a cluster with no cloud controller. */
  readonly withoutProviderId?: boolean;
  /** Defaults to the form of OpenStack's cloud controller. */
  readonly providerId?: string;
}

/** What a rebuild puts on a server. User data that is left out stays. */
export type Disk = Pick<ServerRequest, "imageId" | "behaviour" | "userData">;

export interface Server extends Omit<ServerRequest, keyof Disk> {
  readonly id: string;
  readonly address: string;
  readonly requestedAt: number;
  /** When a task last began or ended. */
  updatedAt: number;
  imageId: string;
  behaviour: ImageBehaviour;
  userData?: string;
  /** Takes effect at the next start, as a staged rpm-ostree deployment does. */
  staged?: ImageBehaviour;
  status: "BUILD" | "ACTIVE" | "ERROR" | "SHUTOFF" | "REBOOT" | "HARD_REBOOT" | "REBUILD";
  /** Told to start, and still SHUTOFF. */
  starting: boolean;
  /** Told to stop, and still ACTIVE. */
  stopping: boolean;
  deleting: boolean;
  /** New at each start. */
  bootId: string;
  /** Whether the cluster took its join token when its disk first booted. */
  mayJoin: boolean;
  cutOff: boolean;
}

export type PowerOn = "boot" | "start" | "reboot" | "rebuild";
/** A "failure" happens by itself. The other kinds were requested. */
export type PowerOff = "failure" | "stop" | "reboot" | "rebuild" | "remove";

export interface ServerTiming {
  bootMs: number;
  removeMs: number;
}

interface ServerEvents {
  requested: [Server];
  booted: [Server];
  failed: [Server];
  stopped: [Server];
  /** Power is cut now: whatever still runs on the server dies. */
  removing: [Server];
  removed: [Server];
  /** Its disk is about to be replaced, whether it runs or not. */
  rebuilding: [Server];
  /** These two alternate, whatever the cause: follow them to run a program for as long as a server does. */
  poweredOn: [Server, PowerOn];
  poweredOff: [Server, PowerOff];
  cutOff: [Server];
  reconnected: [Server];
  /** Its `kubeadm join` has succeeded. */
  joined: [Server];
}

/** The cluster decides whether such a server may join, and `joinToken` does not. */
export const hasJoinConfiguration = ({ userData = "" }: Pick<Server, "userData">): boolean =>
  userData.includes("JoinConfiguration");

/** The simulated hypervisors. The cloud's fronts drive them; the kubelets and the referee listen. */
export class Servers extends EventEmitter<ServerEvents> {
  readonly timing: ServerTiming = { bootMs: 500, removeMs: 200 };
  /** While set, a server whose user data lacks it boots but never joins. */
  joinToken: string | undefined;
  readonly #servers = new Map<string, Server>();
  readonly #timers = new Map<string, NodeJS.Timeout>();
  #paused: Promise<void> | undefined;

  list(): Server[] {
    return [...this.#servers.values()];
  }

  get(id: string): Server | undefined {
    return this.#servers.get(id);
  }

  create(request: ServerRequest, bootMs = this.timing.bootMs): Server {
    const server: Server = {
      ...request,
      id: request.id ?? randomUUID(),
      address: request.address ?? nextAddress(),
      requestedAt: Date.now(),
      updatedAt: Date.now(),
      status: "BUILD",
      starting: false,
      stopping: false,
      deleting: false,
      bootId: "",
      mayJoin: false,
      cutOff: false,
    };
    this.#servers.set(server.id, server);
    this.emit("requested", server);
    this.endBuild(server.id, bootMs);
    return server;
  }

  /** Sets how much longer a server takes to build. */
  endBuild(id: string, inMs = 0): void {
    const server = this.#living(id);
    if (server?.status !== "BUILD") return;
    this.#schedule(server, inMs, () => {
      if (server.fault === undefined) this.#powerOn(server, "boot");
      else server.status = "ERROR";
      this.emit(server.fault === undefined ? "booted" : "failed", server);
    });
  }

  /** The referee attributes a "stop" to the product, and a "failure" to nobody. */
  stop(id: string, cause: "failure" | "stop" = "failure"): void {
    const server = this.#living(id);
    if (server?.status !== "ACTIVE") return;
    this.#powerOff(server, "SHUTOFF", cause);
    this.emit("stopped", server);
  }

  /** A stop that was asked for, which takes as long as a removal. */
  shutDown(id: string): void {
    const server = this.#living(id);
    if (server?.status !== "ACTIVE") return;
    server.stopping = true;
    this.#schedule(server, this.timing.removeMs, () => this.stop(id, "stop"));
  }

  start(id: string): void {
    const server = this.#living(id);
    if (server?.status !== "SHUTOFF") return;
    server.starting = true;
    this.#schedule(server, this.timing.bootMs, () => this.#powerOn(server, "start"));
  }

  /** Changes how the server behaves from its next start on. Its image id stays. */
  stage(id: string, change: ImageBehaviour): void {
    const server = this.#living(id);
    if (server) server.staged = change;
  }

  reboot(id: string, { hard = false } = {}): void {
    const server = this.#living(id);
    if (!server || server.status === "BUILD") return;
    this.#powerOff(server, hard ? "HARD_REBOOT" : "REBOOT", "reboot");
    this.#schedule(server, this.timing.bootMs, () => this.#powerOn(server, "reboot"));
  }

  /** Keeps the id, the name and the address. A server that was off stays off. */
  rebuild(id: string, { imageId, behaviour, userData }: Disk): void {
    const server = this.#living(id);
    if (!server || server.status === "BUILD") return;
    const wasOff = server.status === "SHUTOFF";
    this.emit("rebuilding", server);
    this.#powerOff(server, "REBUILD", "rebuild");
    Object.assign(server, { imageId, behaviour, userData: userData ?? server.userData });
    Object.assign(server, { staged: undefined, mayJoin: false });
    this.#schedule(server, this.timing.bootMs, () => {
      if (wasOff) server.status = "SHUTOFF";
      else this.#powerOn(server, "rebuild");
    });
  }

  /** The server keeps running, but its kubelet is unreachable until `reconnect`, even across restarts. */
  cutOff(id: string): void {
    const server = this.#living(id);
    if (!server || server.cutOff) return;
    server.cutOff = true;
    this.emit("cutOff", server);
  }

  reconnect(id: string): void {
    const server = this.#living(id);
    if (!server?.cutOff) return;
    server.cutOff = false;
    this.emit("reconnected", server);
  }

  remove(id: string, removeMs = this.timing.removeMs): void {
    const server = this.#living(id);
    if (!server) return;
    server.deleting = true;
    this.emit("removing", server);
    this.#powerOff(server, server.status, "remove");
    this.#schedule(server, removeMs, () => {
      this.#servers.delete(id);
      this.emit("removed", server);
    });
  }

  /** Until the returned function is called, no server ends its task. */
  pause(): () => void {
    const { promise, resolve } = Promise.withResolvers<undefined>();
    this.#paused = promise;
    return () => {
      this.#paused = undefined;
      resolve(undefined);
    };
  }

  /** Forgets every server without telling the listeners, for a reset between scenarios. */
  clear(): void {
    for (const timer of this.#timers.values()) clearTimeout(timer);
    this.#timers.clear();
    this.#servers.clear();
    this.joinToken = undefined;
    this.#paused = undefined;
  }

  #living(id: string): Server | undefined {
    const server = this.#servers.get(id);
    return server?.deleting ? undefined : server;
  }

  #powerOn(server: Server, cause: PowerOn): void {
    server.behaviour = { ...server.behaviour, ...server.staged };
    if (!hasJoinConfiguration(server)) server.mayJoin ||= server.userData?.includes(this.joinToken ?? "") ?? true;
    Object.assign(server, { status: "ACTIVE", starting: false, staged: undefined, bootId: randomUUID() });
    this.emit("poweredOn", server, cause);
  }

  #powerOff(server: Server, status: Server["status"], cause: PowerOff): void {
    const wasRunning = server.status === "ACTIVE";
    Object.assign(server, { status, starting: false, stopping: false, updatedAt: Date.now() });
    if (wasRunning) this.emit("poweredOff", server, cause);
  }

  #schedule(server: Server, delayMs: number, step: () => void): void {
    clearTimeout(this.#timers.get(server.id));
    server.updatedAt = Date.now();
    const finish = (): void => {
      if (this.#timers.get(server.id) !== timer) return;
      this.#timers.delete(server.id);
      server.updatedAt = Date.now();
      step();
    };
    const timer = setTimeout(() => (this.#paused ? void this.#paused.then(finish) : finish()), delayMs);
    this.#timers.set(server.id, timer);
  }
}
