import type { MagnumCluster, OpenStack } from "../openstack/index.ts";
import { Memo } from "../openstack/memo.ts";
import { ConfigError } from "../rollout/errors.ts";
import type { CloudView, Flavor, Image } from "../rollout/model/cloud.ts";
import type { Node } from "../rollout/model/cluster.ts";
import type { Catalog, PoolDriver } from "../rollout/ports.ts";
import type { Adapters, Place } from "./adapters.ts";
import { Connections } from "./connections.ts";
import { assertSameCluster } from "./same-cluster.ts";

export interface Contents {
  readonly nodes: readonly Node[];
  /** Unparsed, by pool. */
  readonly journals: ReadonlyMap<string, string>;
}

/** One look at a cloud and a cluster, ahead of a run. Each thing is read once, however many pools ask. */
export class Survey implements Catalog {
  readonly #connections: Connections;
  readonly #clusters = new Memo<MagnumCluster | undefined>();
  readonly #drivers = new Memo<PoolDriver>();
  readonly #views = new Memo<CloudView>();
  readonly #images = new Memo<Image>();
  readonly #flavors = new Memo<Flavor>();
  #contents: Promise<Contents> | undefined;

  constructor(adapters: Adapters, place: Place, signal: AbortSignal) {
    this.#connections = new Connections(adapters, place, signal);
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

  driver(cluster: MagnumCluster): Promise<PoolDriver> {
    return this.#drivers.get(cluster.uuid, async () => (await this.#cloud()).driverFor(cluster));
  }

  /** What the kubeconfig leads to, whichever cluster that is. */
  contents(): Promise<Contents> {
    return (this.#contents ??= this.#connections.kubernetes().then(async ({ cluster, journal }) => {
      const [nodes, journals] = await Promise.all([cluster.listNodes(), journal.readAll()]);
      return { nodes, journals };
    }));
  }

  /** Throws a ConfigError if the kubeconfig is for another cluster. */
  view(cluster: MagnumCluster): Promise<CloudView> {
    return this.#views.get(cluster.uuid, async () => {
      const [driver, { nodes }] = await Promise.all([this.driver(cluster), this.contents()]);
      const view = await driver.observe(nodes);
      assertSameCluster(cluster, nodes, view);
      return view;
    });
  }

  close(): Promise<void> {
    return this.#connections.close();
  }

  #cloud(): Promise<OpenStack> {
    return this.#connections.openStack();
  }
}
