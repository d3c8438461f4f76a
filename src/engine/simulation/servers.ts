import type { Flavor, GroupSettings, Member, Quota, QuotaAmounts } from "../model/cloud.ts";
import { shortagesOf, takeAmounts } from "../model/quota.ts";
import type { Labels, Node, Resources } from "../model/cluster.ts";
import { HOSTNAME } from "./node-classes.ts";
import type { Kubelets } from "./kubelets.ts";
import { type NodeLifecycle, NOT_READY_TAINT } from "./node-lifecycle.ts";
import type { ImageBehaviour } from "./settings.ts";
import type { SimulationEnv } from "./store.ts";
import { NODE_GROUP_LABEL, ZONE_LABEL } from "../../lib/well-known-labels.ts";

export interface Server extends Member {
  readonly group: string;
  readonly flavor: Flavor;
  readonly zone: string | undefined;
  /** The name of its Node, whether or not that exists. */
  readonly nodeName: string;
  /** What it takes from `Quota.others`. */
  readonly quotaAmounts?: QuotaAmounts | undefined;
}

/** A node has these properties when it registers, besides its names and its zone. */
export interface NodeTemplate {
  readonly labels?: Labels;
  /** Keys of the labels whose value is the node's own name. */
  readonly perNodeLabels?: readonly string[];
  /** These values override the flavor's CPUs and memory, and the default of 110 pods. */
  readonly allocatable?: Resources;
  /** The node's CSI drivers. */
  readonly drivers?: readonly string[];
  /** By CSI driver, how many volumes the node can attach. */
  readonly attachLimits?: Resources;
}

export interface BootRequest extends Pick<Server, "name" | "group" | "flavor" | "zone" | "quotaAmounts"> {
  readonly imageId: string;
  readonly settings: Pick<GroupSettings, "nodeLabels" | "taints">;
  readonly template: NodeTemplate;
}

export interface BootStep {
  /** The step is skipped unless the server still has this status. */
  readonly from: Member["status"];
  /** The share of the boot time after which the step is taken. */
  readonly share: number;
  readonly action: () => void;
}

/**
 * Simulates the compute service, and what its servers do to their Nodes. A `reference` is a server's id or the name of
 * its Node.
 */
export class Servers {
  /** By image id. */
  readonly images = new Map<string, ImageBehaviour>();
  /** If `removed` is true, `server` is its last state. */
  readonly onChange: ((server: Server, previous: Server | undefined, removed: boolean) => void)[] = [];
  /** These listeners are called just before a server goes down to restart. */
  readonly onRestart: ((server: Server, isWiped: boolean) => void)[] = [];
  /** The quota that is still free. */
  quota: Quota = { instances: Infinity, vcpus: Infinity, ramMiB: Infinity };
  kubeletVersion = "v1.34.3";
  readonly #env: SimulationEnv;
  readonly #kubelets: Kubelets;
  readonly #lifecycle: NodeLifecycle;
  readonly #servers = new Map<string, Server>();
  /**
   * By server id, a token for the latest restart. The timer of an earlier restart has another token, and does nothing.
   */
  readonly #boots = new Map<string, object>();

  constructor(env: SimulationEnv, kubelets: Kubelets, lifecycle: NodeLifecycle) {
    this.#env = env;
    this.#kubelets = kubelets;
    this.#lifecycle = lifecycle;
  }

  get all(): ReadonlyMap<string, Server> {
    return this.#servers;
  }

  /** Adds a server that already exists and is already counted in the quota. */
  adopt(server: Server): void {
    this.put(server);
    if (server.status === "deleting") this.#finishRemoval(server.id);
  }

  /** Returns undefined if the quota has no room. */
  boot(request: BootRequest): Server | undefined {
    const { clock, store, timing } = this.#env;
    const { name, group, flavor, zone, imageId, quotaAmounts } = request;
    const { instances, vcpus, ramMiB } = this.quota;
    if (instances < 1 || vcpus < flavor.vcpus || ramMiB < flavor.ramMiB) return undefined;
    if (!this.hasQuotaFor(quotaAmounts)) return undefined;
    this.#consumeQuota(request, 1);
    const id = `server-${store.serial()}`;
    const server: Server = {
      id,
      name,
      nodeName: name,
      group,
      flavor,
      zone,
      imageId,
      ...(quotaAmounts && { quotaAmounts }),
      status: "building",
      fault: undefined,
    };
    this.put(server);
    const bootMs = this.images.get(imageId)?.bootMs ?? timing.bootMs;
    for (const { from, share, action } of this.bootSteps(server, request)) {
      clock.schedule(Math.round(bootMs * share), () => {
        if (this.#servers.get(id)?.status === from) action();
      });
    }
    return server;
  }

  hasQuotaFor(amounts: QuotaAmounts = {}): boolean {
    return shortagesOf(this.quota.others ?? {}, amounts).length === 0;
  }

  /** A negative count gives the amounts back. */
  takeQuota(amounts: QuotaAmounts | undefined, count: number): void {
    const { others } = this.quota;
    if (others) this.quota = { ...this.quota, others: takeAmounts(others, amounts, count) };
  }

  setLocked(reference: string, locked: boolean): void {
    this.put({ ...this.find(reference), locked });
  }

  remove(reference: string): void {
    const server = this.find(reference);
    if (server.status === "deleting") return;
    this.halt({ ...server, status: "deleting" });
    this.#finishRemoval(server.id);
  }

  /** Removes the server at once. */
  discard(reference: string): void {
    const server = this.find(reference);
    this.#lifecycle.loseContact(server.nodeName);
    this.#consumeQuota(server, -1);
    this.#servers.delete(server.id);
    for (const listener of this.onChange) listener(server, server, true);
  }

  stop(reference: string): void {
    this.halt({ ...this.find(reference), status: "off" });
  }

  start(reference: string): void {
    const server = this.find(reference);
    if (server.status !== "off") return;
    this.put({ ...server, status: "running" });
    this.#bootAgain(server, this.images.get(server.imageId ?? "") ?? {});
  }

  /**
   * Reboots the server, or rebuilds it if an image is given. Its Node stays, and afterwards has the fields in
   * `reports`.
   */
  restart(reference: string, { imageId, reports }: { imageId?: string; reports?: Partial<Node> }): void {
    const server = this.find(reference);
    for (const listener of this.onRestart) listener(server, imageId !== undefined);
    this.halt({ ...server, imageId: imageId ?? server.imageId });
    this.#bootAgain(server, this.images.get(imageId ?? reports?.osImage ?? "") ?? {}, reports);
  }

  /** A server starts, then its Node registers, and then that Node gets Ready. */
  protected bootSteps(server: Server, request: BootRequest): BootStep[] {
    const image = this.images.get(request.imageId) ?? {};
    return [
      { from: "building", share: 0.25, action: () => this.put({ ...server, status: "running" }) },
      { from: "running", share: 0.95, action: () => this.#register(server.id, request, image) },
      { from: "running", share: 1, action: () => this.#lifecycle.markReady(server.nodeName) },
    ];
  }

  protected afterReboot(image: ImageBehaviour, action: () => void): void {
    this.#env.clock.schedule(image.bootMs ?? this.#env.timing.bootMs, action);
  }

  protected find(reference: string): Server {
    const server = this.#servers.get(this.#env.store.nodes.get(reference)?.serverId ?? reference);
    if (!server) throw new Error(`No server has the id or the Node "${reference}".`);
    return server;
  }

  protected halt(server: Server): void {
    this.put(server);
    this.#lifecycle.loseContact(server.nodeName);
  }

  #bootAgain({ id, nodeName }: Server, traits: ImageBehaviour, reports?: Partial<Node>): void {
    const { store } = this.#env;
    const boot = {};
    this.#boots.set(id, boot);
    this.afterReboot(traits, () => {
      if (this.#servers.get(id)?.status !== "running" || this.#boots.get(id) !== boot) return;
      this.#kubelets.traits.set(nodeName, traits);
      // Only a kubelet that reconnects starts its pods again.
      this.#kubelets.disconnect(nodeName);
      for (const { uid } of store.podsOn(nodeName)) store.updatePod(uid, { ready: false, restarts: 0 });
      store.updateNode(nodeName, { ...reports, bootId: `boot-${store.serial()}` });
      this.#lifecycle.regainContact(nodeName);
    });
  }

  #finishRemoval(id: string): void {
    this.#env.clock.schedule(this.#env.timing.removeMs, () => {
      if (this.#servers.has(id)) this.discard(id);
    });
  }

  #consumeQuota({ flavor, quotaAmounts }: Pick<Server, "flavor" | "quotaAmounts">, count: number): void {
    this.takeQuota(quotaAmounts, count);
    const { instances, vcpus, ramMiB } = this.quota;
    this.quota = {
      ...this.quota,
      instances: instances - count,
      vcpus: vcpus - count * flavor.vcpus,
      ramMiB: ramMiB - count * flavor.ramMiB,
    };
  }

  protected put(server: Server): void {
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
        ...(zone !== undefined && { [ZONE_LABEL]: zone }),
        [HOSTNAME]: name,
        [NODE_GROUP_LABEL]: group,
      },
      annotations: {},
      taints: [...settings.taints, NOT_READY_TAINT],
      cordoned: false,
      ready: false,
      createdAt: this.#env.clock.now(),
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
    store.apply({
      kind: "csiNodes",
      object: { nodeName: name, drivers: template.drivers ?? [], attachLimits: template.attachLimits },
    });
  }
}
