import type { Server, Servers } from "../servers.ts";
import { isReady, type Pod } from "./kinds.ts";
import { Kubelet, type KubeletEnvironment } from "./kubelet.ts";
import { nodeNameOf } from "./node-status.ts";

export interface Hold {
  /** The pods that would be Ready by now but for this hold. */
  held(): Pod[];
  release(): void;
}

type Shared = Omit<KubeletEnvironment, "isHeld" | "nextPodIp">;

/** Runs a kubelet on each booted server, and plays the cloud controller. */
export class Kubelets {
  /** Whether the Node of a removed server is deleted, as a cloud controller would. */
  deleteNodesOfGoneServers = false;
  readonly #servers: Servers;
  readonly #world: KubeletEnvironment;
  readonly #byNode = new Map<string, Kubelet>();
  readonly #holds = new Map<Set<string>, (pod: Pod) => boolean>();
  #podsStarted = 0;

  constructor(servers: Servers, shared: Shared) {
    this.#world = { ...shared, isHeld: (pod) => this.#isHeld(pod), nextPodIp: () => this.#nextPodIp() };
    this.#servers = servers;
    servers.on("poweredOn", (server) => this.#boot(server));
    servers.on("joined", (server) => this.#boot(server));
    servers.on("reconnected", (server) => this.#boot(server));
    servers.on("poweredOff", (server) => this.#kubeletOn(server)?.becomeUnreachable());
    servers.on("cutOff", (server) => this.#kubeletOn(server)?.becomeUnreachable());
    servers.on("removed", (server) => this.#forget(server));
    shared.pods.subscribe((pod, gone) => this.#byNode.get(pod.spec?.nodeName ?? "")?.observe(pod, gone));
    shared.nodes.subscribe((node) => this.#byNode.get(node.metadata.name)?.wake());
  }

  /** Keeps matching pods that are not yet Ready from turning Ready. */
  holdReady(matches: (pod: Pod) => boolean = () => true): Hold {
    const uids = new Set<string>();
    this.#holds.set(uids, matches);
    return {
      held: () => this.#world.pods.list().filter((pod) => uids.has(pod.metadata.uid) && !isReady(pod)),
      release: () => {
        this.#holds.delete(uids);
        for (const kubelet of this.#byNode.values()) kubelet.wake();
      },
    };
  }

  /** Silences a kubelet while its server stays ACTIVE. Returns the function that reconnects it. */
  cutOff(node: string): () => void {
    const kubelet = this.#byNode.get(node);
    if (!kubelet) throw new Error(`No kubelet runs as node ${node}.`);
    this.#servers.cutOff(kubelet.server.id);
    return () => this.#servers.reconnect(kubelet.server.id);
  }

  async clear(): Promise<void> {
    for (const kubelet of this.#byNode.values()) kubelet.becomeUnreachable();
    this.#byNode.clear();
    this.#holds.clear();
    this.deleteNodesOfGoneServers = false;
    await this.#world.tasks.clear();
  }

  #boot(server: Server): void {
    if (server.status !== "ACTIVE" || server.cutOff || !server.mayJoin || server.behaviour.node === "absent") return;
    const kubelet = new Kubelet(server, this.#world);
    this.#byNode.get(kubelet.name)?.becomeUnreachable();
    this.#byNode.set(kubelet.name, kubelet);
    kubelet.register();
  }

  #kubeletOn(server: Server): Kubelet | undefined {
    const kubelet = this.#byNode.get(nodeNameOf(server));
    return kubelet?.server.id === server.id ? kubelet : undefined;
  }

  #forget(server: Server): void {
    const name = nodeNameOf(server);
    if (this.#kubeletOn(server)) this.#byNode.delete(name);
    if (!this.deleteNodesOfGoneServers) return;
    const { api, tasks } = this.#world;
    tasks.schedule(`${server.id}/gone`, 0, async () => {
      const node = await api.get("Node", { name });
      if (node?.status?.nodeInfo?.systemUUID !== server.id) return;
      await api.delete("Node", { name }, { preconditions: { uid: node.metadata.uid } });
    });
  }

  #isHeld(pod: Pod): boolean {
    const holds = [...this.#holds].filter(([, matches]) => matches(pod));
    for (const [uids] of holds) uids.add(pod.metadata.uid);
    return holds.length > 0;
  }

  /** From the reserved 240.0.0.0/4, which nothing routes. EndpointSlices refuse loopback addresses. */
  #nextPodIp(): string {
    const count = ++this.#podsStarted;
    return `240.${(count >> 16) & 255}.${(count >> 8) & 255}.${count & 255}`;
  }
}
