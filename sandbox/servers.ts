import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";

/** How a server behaves once it runs an image. */
export interface ImageBehaviour {
  /** The Node registers but never turns Ready ("not-ready"), or never registers ("absent"). */
  readonly node?: "not-ready" | "absent";
  /** Pods on the node that crash instead of turning Ready: those of DaemonSets, or all the others. */
  readonly crashes?: "daemonsets" | "workloads";
  /** Defaults to the API server's version. */
  readonly kubeletVersion?: string;
}

export interface Flavor {
  readonly id: string;
  readonly name: string;
  readonly vcpus: number;
  readonly ramMiB: number;
  /** Extended resources that the node offers, such as `{ "nvidia.com/gpu": "1" }`. */
  readonly resources?: Readonly<Record<string, string>>;
}

export interface ServerRequest {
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
}

export interface Server extends ServerRequest {
  readonly id: string;
  readonly requestedAt: number;
  status: "BUILD" | "ACTIVE" | "ERROR" | "SHUTOFF";
  deleting: boolean;
}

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
}

/** The simulated hypervisors. The cloud's fronts drive them; the kubelets and the referee listen. */
export class Servers extends EventEmitter<ServerEvents> {
  readonly timing: ServerTiming = { bootMs: 500, removeMs: 200 };
  readonly #servers = new Map<string, Server>();
  readonly #timers = new Map<string, NodeJS.Timeout>();

  list(): Server[] {
    return [...this.#servers.values()];
  }

  get(id: string): Server | undefined {
    return this.#servers.get(id);
  }

  create(request: ServerRequest, bootMs = this.timing.bootMs): Server {
    const server: Server = { ...request, id: randomUUID(), requestedAt: Date.now(), status: "BUILD", deleting: false };
    this.#servers.set(server.id, server);
    this.emit("requested", server);
    this.#schedule(server, bootMs, () => {
      server.status = server.fault === undefined ? "ACTIVE" : "ERROR";
      this.emit(server.fault === undefined ? "booted" : "failed", server);
    });
    return server;
  }

  stop(id: string): void {
    const server = this.#servers.get(id);
    if (server?.status !== "ACTIVE") return;
    server.status = "SHUTOFF";
    this.emit("stopped", server);
  }

  remove(id: string, removeMs = this.timing.removeMs): void {
    const server = this.#servers.get(id);
    if (!server || server.deleting) return;
    server.deleting = true;
    this.emit("removing", server);
    this.#schedule(server, removeMs, () => {
      this.#servers.delete(id);
      this.emit("removed", server);
    });
  }

  /** Forgets every server without telling the listeners, for a reset between scenarios. */
  clear(): void {
    for (const timer of this.#timers.values()) clearTimeout(timer);
    this.#timers.clear();
    this.#servers.clear();
  }

  #schedule(server: Server, delayMs: number, step: () => void): void {
    clearTimeout(this.#timers.get(server.id));
    const timer = setTimeout(() => {
      this.#timers.delete(server.id);
      step();
    }, delayMs);
    this.#timers.set(server.id, timer);
  }
}
