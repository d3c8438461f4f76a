import type { OpenStack } from "../../clients/openstack/index.ts";
import type { CloudView, Group } from "../../engine/model/cloud.ts";
import type { PoolDriver } from "../../engine/ports.ts";
import { AsyncCache } from "../../lib/async-cache.ts";
import { ConfigError } from "../../lib/errors.ts";
import { MAGNUM_DRIVER } from "../openstack/conventions.ts";
import { resolveInCatalog } from "../openstack/resolve-template.ts";
import { OpenStackSession } from "../openstack/session.ts";
import type {
  Cluster,
  DriverContext,
  DriverSession,
  ImportProposal,
  ImportRequest,
  ObserveRequest,
  PoolChange,
  PreparedPool,
  ResolvedTemplate,
  TemplateRequest,
} from "../plugin.ts";
import { MagnumDriver } from "./driver.ts";
import { assertSameCluster } from "./identity-checks.ts";
import { proposeMagnumImports } from "./import.ts";
import { buildMagnumTemplate } from "./template.ts";

type NodeGroups = PoolDriver & Partial<Pick<MagnumDriver, "preflight">>;
type DriverOpener = (cloud: OpenStack, cluster: Cluster) => Promise<NodeGroups>;

export class MagnumSession extends OpenStackSession implements DriverSession {
  readonly #drivers = new AsyncCache<NodeGroups>();
  readonly #openDriver: DriverOpener;

  constructor(
    context: DriverContext,
    openDriver: DriverOpener = ({ clients }, cluster) => MagnumDriver.open(clients, cluster),
  ) {
    super(context);
    this.#openDriver = openDriver;
  }

  findCluster(reference: string): Promise<Cluster | undefined> {
    return this.findMagnumCluster(reference);
  }

  async requireCluster(reference: string): Promise<Cluster> {
    const cluster = await this.findCluster(reference);
    if (cluster) return cluster;
    const cloud = await this.cloud();
    const names = await cloud.listClusterNames();
    const choice = names.length > 0 ? `Choose one of ${names.join(", ")}, or check` : "It has none at all, so check";
    const message = `this project has no cluster "${reference}". ${choice} the credentials (${cloud.source}).`;
    throw new ConfigError([{ path: "cluster", message, reason: "ClusterNotFound" }]);
  }

  resolveTemplate(request: TemplateRequest): Promise<ResolvedTemplate> {
    return resolveInCatalog(this, request, buildMagnumTemplate, () => this.cloud());
  }

  observe(cluster: Cluster, { nodes }: Pick<ObserveRequest, "nodes">): Promise<CloudView> {
    return this.sharedView(nodes, cluster.uuid, async () => {
      const cloudView = await (await this.openCluster(cluster)).observe(nodes);
      assertSameCluster(cluster, nodes, cloudView);
      return cloudView;
    });
  }

  async listGroups(clusterReference: string): Promise<Group[]> {
    const cluster = await this.locateInCloud(clusterReference);
    if (cluster.driver !== MAGNUM_DRIVER) return [];
    return [...(await (await this.openCluster(cluster)).observe([])).groups.values()];
  }

  /** A plan for several pools may have found the cluster through another driver, and Magnum has to know it too. */
  async preflight(cluster: Cluster, change: PoolChange): Promise<PreparedPool> {
    if (cluster.driver !== MAGNUM_DRIVER) await this.requireCluster(cluster.name);
    return (await this.openCluster(cluster)).preflight?.(change) ?? { pool: change.pool, warnings: [] };
  }

  openCluster(cluster: Cluster): Promise<NodeGroups> {
    return this.#drivers.get(cluster.uuid, async () => this.#openDriver(await this.cloud(), cluster));
  }

  async proposeImports(cluster: Cluster, request: ImportRequest): Promise<ImportProposal[]> {
    const { groups } = await this.observe(cluster, request);
    return proposeMagnumImports(this, [...groups.values()], request);
  }
}
