import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Cloud, type CloudOptions, type Driver, type GroupOptions, startCloud } from "./cloud/index.ts";
import { type Cluster, nodeNameOf, startCluster } from "./cluster/index.ts";
import { isUsable } from "./cluster/kinds.ts";
import type { ClusterTiming } from "./cluster/timing.ts";
import { bootByHand, type HandMadeServer, joinScript } from "./nova-scenario.ts";
import { Referee } from "./referee/index.ts";
import { type ImageBehaviour, type Server, Servers, type ServerTiming } from "./servers.ts";
import { until } from "./until.ts";
import { deploy, type DeployOptions, type Manifests } from "./workloads.ts";

export interface SandboxOptions extends Pick<CloudOptions, "magnum" | "extensions"> {
  /** Turns on the API server's audit log. */
  readonly audit?: boolean;
}

export interface ScenarioOptions {
  /** The Magnum cluster's name. @defaultValue `"prod"` */
  readonly name?: string;
  /** @defaultValue `"heat"` */
  readonly driver?: Driver;
  /** The cluster's Magnum labels. */
  readonly labels?: Readonly<Record<string, string>>;
  /** The name of the cluster's key pair. The member has only "ops". */
  readonly keyPair?: string;
  /** One master comes without being listed. @defaultValue a default-worker of 3 */
  readonly groups?: readonly GroupOptions[];
  readonly zones?: readonly string[];
  /** How the image that the cluster starts on behaves. */
  readonly image?: ImageBehaviour;
  readonly workloads?: Manifests;
  /** The timing applies only once the scenario is set up, so that slow boots do not slow the set-up. */
  readonly timing?: Partial<ServerTiming & ClusterTiming>;
  /** How long the workloads may take to become whole. */
  readonly timeoutMs?: number;
}

export interface NovaScenarioOptions extends Omit<
  ScenarioOptions,
  "name" | "driver" | "labels" | "keyPair" | "groups"
> {
  /** Servers that are there at the start. */
  readonly servers?: readonly HandMadeServer[];
  /** Assign to `servers.joinToken` to rotate it. */
  readonly joinToken?: string;
  /** With `false`, no Node gets a providerID. */
  readonly providerIds?: boolean;
}

export interface NovaScenario {
  /** The image named "old". */
  readonly imageId: string;
  /** These two are in the order of the options' `servers`. */
  readonly nodes: readonly string[];
  readonly serverIds: readonly string[];
  readonly network: string;
  readonly joinToken: string;
  /** User data with which a server joins. */
  readonly userData: string;
}

export interface Scenario {
  readonly clusterName: string;
  readonly clusterId: string;
  /** The image named "old", which every server runs. */
  readonly imageId: string;
  /** Node names by group, oldest first. */
  readonly nodes: Readonly<Record<string, readonly string[]>>;
}

/** A cloud and a cluster on loopback, joined by the simulated servers. */
export class Sandbox {
  /** A temporary folder with the logs, removed on stop. */
  readonly dir: string;
  readonly servers: Servers;
  readonly cluster: Cluster;
  readonly cloud: Cloud;
  readonly referee: Referee;
  /** All that a client needs to reach the cloud and the cluster. */
  readonly env: Readonly<Record<string, string>>;
  readonly #defaultTiming: ServerTiming;

  constructor(parts: Pick<Sandbox, "dir" | "servers" | "cluster" | "cloud">) {
    this.dir = parts.dir;
    this.servers = parts.servers;
    this.cluster = parts.cluster;
    this.cloud = parts.cloud;
    this.referee = new Referee(this.cluster.api, this.servers, () => this.cloud.compute.unattached());
    this.env = { KUBECONFIG: this.cluster.kubeconfig, ...this.cloud.env };
    this.#defaultTiming = { ...this.servers.timing };
  }

  /** Resets, builds a Magnum cluster, deploys the workloads, and starts the referee. */
  async scenario(options: ScenarioOptions = {}): Promise<Scenario> {
    const { name = "prod", driver = "heat", groups = [{ name: "default-worker", size: 3 }], labels, keyPair } = options;
    const imageId = await this.#begin(options);
    if (driver !== "heat") await this.cluster.kubeadm.init({ hasCloudController: true });
    const { uuid } = await this.cloud.createCluster({ name, driver, imageId, labels, keyPair, groups });
    const namesOf = (ids: readonly string[]): string[] =>
      ids.flatMap((id) => this.servers.get(id) ?? []).map(nodeNameOf);
    const nodes = (await this.cloud.groups(uuid)).map((group) => [group.name, namesOf(group.serverIds)] as const);
    await this.#settle(options);
    return { clusterName: name, clusterId: uuid, imageId, nodes: Object.fromEntries(nodes) };
  }

  /** The same for a cluster of plain Nova servers, which Magnum knows nothing of. */
  async novaScenario(options: NovaScenarioOptions = {}): Promise<NovaScenario> {
    const { joinToken = "abcdef.0123456789abcdef", providerIds = true } = options;
    const imageId = await this.#begin(options);
    this.servers.joinToken = joinToken;
    this.cloud.compute.providerIds = providerIds;
    const servers = (options.servers ?? []).map((server) => bootByHand(this.cloud.compute, { imageId, ...server }));
    await this.#settle(options);
    const [nodes, serverIds] = [servers.map(nodeNameOf), servers.map(({ id }) => id)];
    return { imageId, nodes, serverIds, network: "private", joinToken, userData: joinScript(joinToken) };
  }

  /** The same for a cluster whose servers `boot` asks for, given the id of the image "old". */
  async scenarioOf<T>(options: ScenarioOptions, boot: (imageId: string) => Promise<T>): Promise<T> {
    const result = await boot(await this.#begin(options));
    await this.#settle(options);
    return result;
  }

  /** Upgrades the cluster through Magnum. Resolves once the old Nodes are gone, and the new ones have joined. */
  async upgradeCluster(cluster: string, image: string): Promise<void> {
    const { kubelets } = this.cluster;
    const { deleteNodesOfGoneServers } = kubelets;
    // Cluster API deletes the Node of each Machine that it removes.
    kubelets.deleteNodesOfGoneServers = true;
    await this.cloud.upgradeCluster(cluster, image);
    await until("the upgraded Nodes", () => {
      const servers = this.servers.list();
      return this.cluster.nodes.list().length === servers.length && servers.every((server) => this.#hasJoined(server));
    });
    kubelets.deleteNodesOfGoneServers = deleteNodesOfGoneServers;
  }

  deploy(manifests: Manifests, options?: DeployOptions): Promise<void> {
    return deploy(this.cluster.api, manifests, options);
  }

  /** The server behind a Node. */
  serverOf(node: string): Server {
    const server = this.servers.list().findLast((candidate) => nodeNameOf(candidate) === node);
    if (!server) throw new Error(`Node ${node} has no server.`);
    return server;
  }

  /** Returns to an empty cloud and an empty cluster, with the default timing. */
  async reset(): Promise<void> {
    this.referee.stop();
    // The cloud goes first: a server that booted during the cluster's reset would register a Node.
    await this.cloud.reset();
    await this.cluster.reset();
    Object.assign(this.servers.timing, this.#defaultTiming);
  }

  async stop(): Promise<void> {
    this.referee.stop();
    await this.cloud.stop();
    this.servers.clear();
    await this.cluster.stop();
    rmSync(this.dir, { recursive: true, force: true });
  }

  /** Resolves with the id of the image "old". */
  async #begin({ zones, image }: ScenarioOptions): Promise<string> {
    await this.reset();
    if (zones) this.cloud.zones = zones;
    this.servers.timing.bootMs = 0;
    return this.cloud.addImage({ name: "old", behaviour: image });
  }

  async #settle({ workloads = [], timeoutMs, timing }: ScenarioOptions): Promise<void> {
    await until("the cluster's Nodes", () => this.servers.list().every((server) => this.#hasJoined(server)));
    await this.deploy(workloads, { timeoutMs });
    const { bootMs, removeMs, ...clusterTiming } = { ...this.#defaultTiming, ...timing };
    Object.assign(this.servers.timing, { bootMs, removeMs });
    Object.assign(this.cluster.timing, clusterTiming);
    await this.referee.start();
  }

  #hasJoined(server: Server): boolean {
    if (server.status === "ERROR" || server.behaviour.node === "absent") return true;
    const node = this.cluster.nodes.get({ name: nodeNameOf(server) });
    return node !== undefined && (server.behaviour.node === "not-ready" || isUsable(node));
  }
}

/** Starts the cloud and the cluster side by side. If either fails, the logs stay in the folder that the error names. */
export async function startSandbox({ audit, ...cloudOptions }: SandboxOptions = {}): Promise<Sandbox> {
  const dir = mkdtempSync(join(tmpdir(), "sandbox-"));
  const servers = new Servers();
  const starting = [startCluster({ dir, servers, audit }), startCloud({ dir, servers, ...cloudOptions })] as const;
  try {
    const [cluster, cloud] = await Promise.all(starting);
    return new Sandbox({ dir, servers, cluster, cloud });
  } catch (error) {
    await Promise.allSettled(starting.map(async (part) => (await part).stop()));
    throw new Error(`The sandbox did not start; its logs are in ${dir}. ${String(error)}`, { cause: error });
  }
}
