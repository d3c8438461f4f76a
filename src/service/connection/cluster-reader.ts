import { ignoring, isForbidden } from "../../clients/kubernetes/http/errors.ts";
import { pathOf } from "../../clients/kubernetes/http/paths.ts";
import type { RawConfigMap } from "../../clients/kubernetes/api-types.ts";
import type { MagnumCluster, OpenStack } from "../../clients/openstack/index.ts";
import { AsyncCache } from "../../lib/async-cache.ts";
import type { NovaPoolDriver } from "../../drivers/nova/driver.ts";
import type { NovaPool } from "../../drivers/nova/pool.ts";
import { ConfigError } from "../../lib/errors.ts";
import type { CloudView, Flavor, Image } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { Catalog, PoolDriver } from "../../engine/ports.ts";
import { isUuid } from "../../config/schema/values.ts";
import type { Login } from "./cloud-scope.ts";
import type { Adapters, ConnectionConfig } from "./adapters.ts";
import { mergeViews } from "../runs/composite-driver.ts";
import { type Cluster, standaloneCluster, parseStandaloneClusterId, clusterTagOf } from "./cluster-identity.ts";
import { Connections } from "./connections.ts";
import type { ClusterInfo } from "../../drivers/nova/join-checks.ts";
import {
  isSameClusterIdentity,
  type JournaledNovaPool,
  journaledNovaPools,
} from "../../drivers/nova/journaled-pools.ts";
import { assertSameClusterIdentity, assertSameServers, wrongProjectError } from "../../drivers/nova/identity-checks.ts";
import { assertAdopted } from "../../drivers/nova/verify-adopted.ts";
import { assertSameCluster } from "../../drivers/magnum/identity-checks.ts";

export interface NodesAndJournals {
  readonly nodes: readonly Node[];
  /** Unparsed, by pool. */
  readonly journals: ReadonlyMap<string, string>;
}

/** One look at a cloud and a cluster, ahead of a run. Each thing is read once, however many pools ask. */
export class ClusterReader implements Catalog {
  readonly #connections: Connections;
  readonly #clusters = new AsyncCache<MagnumCluster | undefined>();
  readonly #drivers = new AsyncCache<PoolDriver>();
  readonly #views = new AsyncCache<CloudView>();
  readonly #images = new AsyncCache<Image>();
  readonly #flavors = new AsyncCache<Flavor>();
  #nodesAndJournals: Promise<NodesAndJournals> | undefined;

  constructor(adapters: Adapters, connectionConfig: ConnectionConfig, signal: AbortSignal) {
    this.#connections = new Connections(adapters, connectionConfig, signal);
  }

  async login(): Promise<Login> {
    const { projectId, region, source } = await this.#cloud();
    return { projectId, region, source };
  }

  image(reference: string): Promise<Image> {
    return this.#images.get(reference, async () => (await this.#cloud()).catalog.image(reference));
  }

  flavor(reference: string): Promise<Flavor> {
    return this.#flavors.get(reference, async () => (await this.#cloud()).catalog.flavor(reference));
  }

  async findCluster(reference: string): Promise<MagnumCluster | undefined> {
    const cluster = await this.#clusters.get(reference, async () => (await this.#cloud()).findCluster(reference));
    return cluster && this.#clusters.get(cluster.uuid, () => Promise.resolve(cluster));
  }

  async requireCluster(reference: string): Promise<MagnumCluster> {
    const cluster = await this.findCluster(reference);
    if (cluster) return cluster;
    const cloud = await this.#cloud();
    const names = await cloud.listClusterNames();
    const choice = names.length > 0 ? `Choose one of ${names.join(", ")}, or check` : "It has none at all, so check";
    const message = `this project has no cluster "${reference}". ${choice} the credentials (${cloud.source}).`;
    throw new ConfigError([{ path: "cluster", message }]);
  }

  /** Like `requireCluster`, but also takes a name that Nova pools have, or with `forNova` any name that Magnum lacks. */
  async locate(reference: string, forNova = false): Promise<Cluster> {
    const cloud = await this.#cloud();
    const project = cloud.projectId;
    const pinned = parseStandaloneClusterId(reference);
    const known = (await this.#journaledPools())
      .map(({ clusterIdentity }) => clusterIdentity)
      .filter(({ cluster }) => cluster === reference);
    const identities = pinned ? [pinned] : known;
    if (identities[0] && !identities.some((clusterIdentity) => clusterIdentity.project === project))
      throw wrongProjectError(identities[0], project);
    const standalone = standaloneCluster({ cluster: pinned?.cluster ?? reference, project });
    // Nova pools in a Magnum cluster go by its uuid, and outlive it.
    if (pinned ?? (identities.length > 0 && !isUuid(reference))) return standalone;
    if (!forNova && identities.length === 0) return this.requireCluster(reference);
    return this.locateInCloud(reference);
  }

  /** Magnum's cluster, or else the name under which Nova pools would be kept. It needs no Kubernetes. */
  async locateInCloud(reference: string): Promise<Cluster> {
    const cloud = await this.#cloud();
    const standalone = standaloneCluster({ cluster: reference, project: cloud.projectId });
    const found = (await cloud.hasMagnum()) ? await this.findCluster(reference) : undefined;
    return found ?? (isUuid(reference) ? { ...standalone, uuid: reference } : standalone);
  }

  /** The driver that makes a Nova pool's groups, or else Magnum's. */
  async driver(cluster: Cluster, pool?: NovaPool): Promise<PoolDriver> {
    if (!pool) return this.#magnum(cluster);
    const driver = await this.novaDriver(cluster);
    driver.registerPool(pool);
    return driver;
  }

  async novaDriver(cluster: Cluster): Promise<NovaPoolDriver> {
    return (await this.#cloud()).novaPools({ tag: clusterTagOf(cluster), name: cluster.name });
  }

  /** The cluster's Nova pools that have a journal. */
  async novaPools(cluster: Cluster, journals?: NodesAndJournals["journals"]): Promise<JournaledNovaPool[]> {
    const clusterIdentity = { cluster: clusterTagOf(cluster), project: (await this.#cloud()).projectId };
    return (journals ? journaledNovaPools(journals) : await this.#journaledPools()).filter((pool) =>
      isSameClusterIdentity(pool.clusterIdentity, clusterIdentity),
    );
  }

  /** What the kubeconfig leads to, whichever cluster that is. */
  nodesAndJournals(): Promise<NodesAndJournals> {
    return (this.#nodesAndJournals ??= this.#connections.kubernetes().then(async ({ cluster, journal }) => {
      const [nodes, journals] = await Promise.all([cluster.listNodes(), journal.readAll()]);
      return { nodes, journals };
    }));
  }

  async apiServerUrl(): Promise<string> {
    return (await this.#connections.kubernetes()).server;
  }

  /** Undefined if the cluster has none, or keeps it from us. */
  async clusterInfo(): Promise<ClusterInfo | undefined> {
    const { api } = await this.#connections.kubernetes();
    const path = pathOf("configmaps", { namespace: "kube-public", name: "cluster-info" });
    return (await api.get<RawConfigMap>(path).catch(ignoring(isForbidden)))?.data;
  }

  /** Throws a ConfigError if the kubeconfig or the credentials are for another cluster, or not those of `pools`. */
  async cloudView(cluster: Cluster, pools: readonly NovaPool[] = []): Promise<CloudView> {
    const adopting = pools.map(({ name, adopted }) => [name, adopted]);
    return this.#views.get(JSON.stringify([cluster.uuid, adopting]), async () =>
      this.readCloudView(cluster, await this.nodesAndJournals(), pools),
    );
  }

  /** Like `view`, but afresh. */
  async readCloudView(
    cluster: Cluster,
    { nodes, journals }: NodesAndJournals,
    wanted: readonly NovaPool[] = [],
  ): Promise<CloudView> {
    const clusterIdentity = { cluster: clusterTagOf(cluster), project: (await this.#cloud()).projectId };
    for (const pool of wanted) assertSameClusterIdentity(pool, clusterIdentity);
    const pools = [...wanted, ...(await this.novaPools(cluster, journals))];
    const readMagnum = async (): Promise<CloudView> => {
      const cloudView = await (await this.#magnum(cluster)).observe(nodes);
      assertSameCluster(cluster, nodes, cloudView);
      return cloudView;
    };
    if (!cluster.standalone && pools.length === 0) return readMagnum();
    const driver = await this.novaDriver(cluster);
    for (const pool of pools) driver.registerPool(pool);
    const [magnum, nova] = await Promise.all([cluster.standalone ? undefined : readMagnum(), driver.observe(nodes)]);
    if (!magnum) assertSameServers(clusterIdentity, pools, nodes, nova);
    for (const pool of wanted) await assertAdopted(pool, { nodes, view: nova }, driver.adopter);
    return mergeViews(magnum, nova);
  }

  close(): Promise<void> {
    return this.#connections.close();
  }

  #magnum(cluster: MagnumCluster): Promise<PoolDriver> {
    return this.#drivers.get(cluster.uuid, async () => (await this.#cloud()).driverFor(cluster));
  }

  /** None if Kubernetes is out of reach, which whoever needs it reports. */
  async #journaledPools(): Promise<JournaledNovaPool[]> {
    const nodesAndJournals = await this.nodesAndJournals().catch(() => undefined);
    return nodesAndJournals ? journaledNovaPools(nodesAndJournals.journals) : [];
  }

  #cloud(): Promise<OpenStack> {
    return this.#connections.openStack();
  }
}
