import { connectManagementCluster, type ManagementClient } from "../../clients/cluster-api/index.ts";
import type { RawNode } from "../../clients/kubernetes/api-types.ts";
import { isForbidden } from "../../clients/kubernetes/http/errors.ts";
import { pathOf } from "../../clients/kubernetes/http/paths.ts";
import { transformNode } from "../../clients/kubernetes/transform/node.ts";
import type { Outcome, ProgressObserver } from "../../engine/goal.ts";
import type { CloudView, Group, Image, Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { BalancerPort } from "../../hooks/ports.ts";
import { type FieldError, RolloutError } from "../../lib/errors.ts";
import { rolloutErrorOf } from "../../lib/field-errors.ts";
import type {
  Cluster,
  DriverContext,
  DriverPool,
  DriverSession,
  ImportProposal,
  ImportRequest,
  Login,
  ObserveRequest,
  PoolChange,
  PreparedPool,
  ResolvedTemplate,
  TemplateRequest,
} from "../plugin.ts";
import { cleanUpPool } from "./clean-up.ts";
import { ClusterApiDriver } from "./driver.ts";
import {
  assertSameCluster,
  clusterOfNodes,
  findCluster,
  forbiddenClusterError,
  missingClusterError,
  parseReference,
} from "./identity.ts";
import { proposeImports } from "./import.ts";
import { preparePool } from "./preflight.ts";
import { ObjectReader } from "./reader.ts";
import { assertMayChange } from "./rights.ts";
import { buildTemplate, flavorNamed } from "./template.ts";
import { viewOf } from "./view.ts";

export class ClusterApiSession implements DriverSession {
  readonly #context: DriverContext;

  constructor(context: DriverContext) {
    this.#context = context;
  }

  /** A management cluster has no projects or regions, so its address says what the credentials can see. */
  async login(): Promise<Login> {
    return { projectId: (await this.#client()).server, region: "", source: "managementKubeconfig" };
  }

  /** A Cluster that was moved to another management cluster is missing too, so its nodes are asked for. */
  async findCluster(reference: string): Promise<Cluster | undefined> {
    const client = await this.#client();
    const cluster = await findCluster(client, reference);
    if (cluster) return cluster;
    const nodes = await this.#nodesIfReachable();
    const { namespace, name } = parseReference(client, reference);
    if (clusterOfNodes(nodes) === `${namespace}/${name}`) throw missingClusterError(client, reference, nodes);
    return undefined;
  }

  async requireCluster(reference: string): Promise<Cluster> {
    const client = await this.#client();
    const cluster = await findCluster(client, reference).catch(async (error: unknown) => {
      throw isForbidden(error) ? forbiddenClusterError(client, reference, await this.#nodesIfReachable()) : error;
    });
    if (!cluster) throw missingClusterError(client, reference, await this.#nodesIfReachable());
    return cluster;
  }

  /** Only the infrastructure provider can look an image up, so the config's text stands for it. */
  resolveTemplate({ spec }: TemplateRequest): Promise<ResolvedTemplate> {
    const template = buildTemplate(spec, spec.image, flavorNamed(spec.flavor));
    return Promise.resolve({ template, imageKubernetesVersion: undefined });
  }

  bootErrors(): Promise<readonly FieldError[]> {
    return Promise.resolve([]);
  }

  image(reference: string): Promise<Image> {
    return Promise.resolve({ id: reference, name: reference, kubernetesVersion: undefined });
  }

  async observe(cluster: Cluster, { nodes, pools }: ObserveRequest): Promise<CloudView> {
    const reader = await this.#readerOf(cluster.uuid);
    const objects = await reader.read();
    assertSameCluster(objects, nodes, reader.client.server);
    return viewOf(objects, nodes, pools);
  }

  async listGroups(clusterReference: string): Promise<Group[]> {
    const cluster = await findCluster(await this.#client(), clusterReference);
    return cluster ? [...viewOf(await (await this.#readerOf(cluster.uuid)).read(), [], []).groups.values()] : [];
  }

  readServer(id: string): Promise<Member | undefined> {
    return Promise.reject(
      new RolloutError("UnsupportedByDriver", `Cluster API cannot find server ${id} without its cluster.`),
    );
  }

  async preflight(cluster: Cluster, change: PoolChange): Promise<PreparedPool> {
    return preparePool(change, await (await this.#readerOf(cluster.uuid)).read());
  }

  async openCluster(cluster: Cluster): Promise<ClusterApiDriver> {
    const reader = await this.#readerOf(cluster.uuid);
    await assertMayChange(reader);
    return new ClusterApiDriver(reader, async (name) => {
      const raw = await (await this.#context.kubernetes()).api.get<RawNode>(pathOf("nodes", { name }));
      return raw && transformNode(raw);
    });
  }

  /** A run that has stopped may have lost its lock to one that is creating a generation. */
  async cleanUp(cluster: Cluster, pool: DriverPool, outcome: Outcome, observer: ProgressObserver): Promise<void> {
    if (outcome.kind !== "done" && outcome.kind !== "rolledBack") return;
    const error = await rolloutErrorOf(
      this.#readerOf(cluster.uuid).then((reader) => cleanUpPool(reader, pool, outcome.journal)),
    );
    if (error)
      observer.notice("warning", `Could not clean up in the management cluster: ${error.message}`, "CleanupIncomplete");
  }

  async proposeImports(cluster: Cluster, request: ImportRequest): Promise<ImportProposal[]> {
    return proposeImports(await (await this.#readerOf(cluster.uuid)).read(), request);
  }

  /** Only a pool with such a hook logs in to OpenStack. */
  async loadBalancers(): Promise<BalancerPort> {
    return (await import("../openstack/session.ts")).openLoadBalancers(this.#context);
  }

  #client(): Promise<ManagementClient> {
    return this.#context.client(connectManagementCluster);
  }

  async #readerOf(reference: string): Promise<ObjectReader> {
    const client = await this.#client();
    return new ObjectReader(client, parseReference(client, reference));
  }

  async #nodesIfReachable(): Promise<readonly Node[]> {
    const listing = this.#context.kubernetes().then(({ api }) => api.list(pathOf("nodes"), transformNode));
    return (await listing.catch(() => undefined))?.items ?? [];
  }
}
