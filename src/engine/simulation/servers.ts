import type { Flavor, GroupSettings, Member, Quota } from "../model/cloud.ts";
import type { Labels, Node, Resources } from "../model/cluster.ts";
import { HOSTNAME } from "./node-classes.ts";
import type { Kubelets } from "./kubelets.ts";
import { type NodeLifecycle, NOT_READY_TAINT } from "./node-lifecycle.ts";
import type { ImageBehaviour } from "./settings.ts";
import type { SimulationEnv } from "./store.ts";
import { NODE_GROUP_LABEL } from "../../lib/well-known-labels.ts";

export const ZONE = "topology.kubernetes.io/zone";

export interface Server extends Member {
  readonly group: string;
  readonly flavor: Flavor;
  readonly zone: string | undefined;
  /** The name of its Node, whether or not that exists. */
  readonly nodeName: string;
}

/** What a node has at registration, besides its names and its zone. */
export interface NodeTemplate {
  readonly labels?: Labels;
  /** Keys of the labels whose value is the node's own name. */
  readonly perNodeLabels?: readonly string[];
  /** Merged over the flavor's CPUs and memory, and 110 pods. */
  readonly allocatable?: Resources;
  /** Its CSI drivers. */
  readonly drivers?: readonly string[];
}

export interface BootRequest extends Pick<Server, "name" | "group" | "flavor" | "zone"> {
  readonly imageId: string;
  readonly settings: Pick<GroupSettings, "nodeLabels" | "taints">;
  readonly template: NodeTemplate;
}

/** The compute service, and what its servers do to their Nodes. A server is named by its id or by its Node. */
export class Servers {
  /** By image id. */
  readonly images = new Map<string, ImageBehaviour>();
  /** `server` is the last state of one that is `removed`. */
  readonly onChange: ((server: Server, previous: Server | undefined, removed: boolean) => void)[] = [];
  /** Just before a server goes down to restart. */
  readonly onRestart: ((server: Server, isWiped: boolean) => void)[] = [];
  /** What is still free. */
  quota: Quota = { instances: Infinity, vcpus: Infinity, ramMiB: Infinity };
  /** This many of the next servers go to ERROR. */
  failingBoots = 0;
  /** Set where a cloud controller deletes the Node of a server that has gone, this much later. */
  reapNodesAfterMs: number | undefined;
  kubeletVersion = "v1.34.3";
  readonly #env: SimulationEnv;
  readonly #kubelets: Kubelets;
  readonly #lifecycle: NodeLifecycle;
  readonly #servers = new Map<string, Server>();
  /** By server id: its latest restart, so that an earlier one lapses. */
  readonly #boots = new Map<string, object>();

  constructor(env: SimulationEnv, kubelets: Kubelets, lifecycle: NodeLifecycle) {
    this.#env = env;
    this.#kubelets = kubelets;
    this.#lifecycle = lifecycle;
  }

  get all(): ReadonlyMap<string, Server> {
    return this.#servers;
  }

  /** Takes in a server that already exists, and is already counted in the quota. */
  adopt(server: Server): void {
    this.#put(server);
    if (server.status === "deleting") this.#finishRemoval(server.id);
  }

  /** Undefined if the quota has no room. */
  boot(request: BootRequest): Server | undefined {
    const { clock, store, timing } = this.#env;
    const { name, group, flavor, zone, imageId } = request;
    const { instances, vcpus, ramMiB } = this.quota;
    if (instances < 1 || vcpus < flavor.vcpus || ramMiB < flavor.ramMiB) return undefined;
    this.#consumeQuota(flavor, 1);
    const id = `server-${store.serial()}`;
    const server: Server = {
      id,
      name,
      nodeName: name,
      group,
      flavor,
      zone,
      imageId,
      status: "building",
      fault: undefined,
    };
    this.#put(server);
    const traits = this.images.get(imageId) ?? {};
    const bootMs = traits.bootMs ?? timing.bootMs;
    const step = (from: Member["status"], share: number, action: () => void): void =>
      clock.schedule(Math.round(bootMs * share), () => {
        if (this.#servers.get(id)?.status === from) action();
      });
    if (this.failingBoots > 0) {
      this.failingBoots -= 1;
      step("building", 0.25, () => this.fail(id, "No valid host was found."));
      return server;
    }
    step("building", 0.25, () => this.#put({ ...server, status: "running" }));
    if (traits.node === "neverRegisters") return server;
    step("running", 0.95, () => this.#register(id, request, traits));
    if (traits.node !== "neverReady") step("running", 1, () => this.#lifecycle.markReady(name));
    return server;
  }

  remove(reference: string): void {
    const server = this.#find(reference);
    if (server.status === "deleting") return;
    this.#halt({ ...server, status: "deleting" });
    this.#finishRemoval(server.id);
  }

  /** Removes it in no time, as when someone has deleted it by hand. */
  discard(reference: string): void {
    const { clock, store } = this.#env;
    const server = this.#find(reference);
    this.#lifecycle.loseContact(server.nodeName);
    this.#consumeQuota(server.flavor, -1);
    this.#servers.delete(server.id);
    for (const listener of this.onChange) listener(server, server, true);
    if (this.reapNodesAfterMs === undefined) return;
    clock.schedule(this.reapNodesAfterMs, () => {
      const object = store.index.nodeOfServer(server.id);
      if (object) store.apply({ kind: "node", object, removed: true });
    });
  }

  stop(reference: string): void {
    this.#halt({ ...this.#find(reference), status: "off" });
  }

  fail(reference: string, fault = "The hypervisor has failed."): void {
    this.#halt({ ...this.#find(reference), status: "failed", fault });
  }

  /** It keeps running, out of the cluster's reach. */
  makeUnreachable(reference: string): void {
    this.#lifecycle.loseContact(this.#find(reference).nodeName);
  }

  /** A reboot, or with an image a rebuild. Its Node stays, and then `reports` something new. */
  restart(reference: string, { imageId, reports }: { imageId?: string; reports?: Partial<Node> }): void {
    const { clock, store, timing } = this.#env;
    const server = this.#find(reference);
    const { id, nodeName } = server;
    const traits = this.images.get(imageId ?? reports?.osImage ?? "") ?? {};
    const boot = {};
    this.#boots.set(id, boot);
    for (const listener of this.onRestart) listener(server, imageId !== undefined);
    this.#halt({ ...server, imageId: imageId ?? server.imageId });
    if (traits.node) return;
    clock.schedule(traits.bootMs ?? timing.bootMs, () => {
      if (this.#servers.get(id)?.status !== "running" || this.#boots.get(id) !== boot) return;
      this.#kubelets.traits.set(nodeName, traits);
      for (const { uid } of store.podsOn(nodeName)) store.updatePod(uid, { ready: false, restarts: 0 });
      store.updateNode(nodeName, { ...reports, bootId: `boot-${store.serial()}` });
      this.#lifecycle.regainContact(nodeName);
    });
  }

  /** Undoes `stop` and `cutOff`. */
  recover(reference: string): void {
    const server = this.#find(reference);
    this.#put({ ...server, status: "running", fault: undefined });
    this.#lifecycle.regainContact(server.nodeName);
  }

  #find(reference: string): Server {
    const server = this.#servers.get(this.#env.store.nodes.get(reference)?.serverId ?? reference);
    if (!server) throw new Error(`No server has the id or the Node "${reference}".`);
    return server;
  }

  #halt(server: Server): void {
    this.#put(server);
    this.#lifecycle.loseContact(server.nodeName);
  }

  #finishRemoval(id: string): void {
    this.#env.clock.schedule(this.#env.timing.removeMs, () => {
      if (this.#servers.has(id)) this.discard(id);
    });
  }

  #consumeQuota(flavor: Flavor, count: number): void {
    const { instances, vcpus, ramMiB } = this.quota;
    this.quota = {
      instances: instances - count,
      vcpus: vcpus - count * flavor.vcpus,
      ramMiB: ramMiB - count * flavor.ramMiB,
    };
  }

  #put(server: Server): void {
    const previous = this.#servers.get(server.id);
    this.#servers.set(server.id, server);
    for (const listener of this.onChange) listener(server, previous, false);
  }

  #register(serverId: string, request: BootRequest, traits: ImageBehaviour): void {
    const { store } = this.#env;
    const { name, group, flavor, zone, settings, template } = request;
    const resources = { cpu: flavor.vcpus * 1000, memory: flavor.ramMiB * 2 ** 20, pods: 110, ...template.allocatable };
    const object: Node = {
      name,
      uid: `node-${store.serial()}`,
      resourceVersion: "",
      serverId,
      labels: {
        ...template.labels,
        ...Object.fromEntries((template.perNodeLabels ?? []).map((key) => [key, name])),
        ...settings.nodeLabels,
        ...(zone !== undefined && { [ZONE]: zone }),
        [HOSTNAME]: name,
        [NODE_GROUP_LABEL]: group,
      },
      annotations: {},
      taints: [...settings.taints, NOT_READY_TAINT],
      cordoned: false,
      ready: false,
      unreachable: false,
      badConditions: ["Ready=False: container runtime network not ready"],
      capacity: resources,
      allocatable: resources,
      kubeletVersion: traits.kubeletVersion ?? this.kubeletVersion,
      osImage: request.imageId,
      bootId: `boot-of-${serverId}`,
      attachedVolumes: [],
    };
    this.#kubelets.traits.set(name, traits);
    store.apply({ kind: "node", object });
    store.apply({ kind: "csiNodes", object: { nodeName: name, drivers: template.drivers ?? [] } });
  }
}
