import type { ClusterView } from "../model/index/cluster-index.ts";
import { type Node, NODE_NAME_FIELD, type Workload } from "../model/cluster.ts";
import { expectedDaemons } from "./daemonsets.ts";
import { remembered } from "../../lib/memo.ts";

/** A node that may take pods. */
export interface Site {
  readonly node: Node;
  /** Its place in `Fleet.sites`. */
  readonly index: number;
  /** Set for a node yet to boot: the DaemonSets that it starts with. */
  readonly daemons: readonly Workload[] | undefined;
}

/** The nodes of a scene: the cluster's, with the open ones put in and the absent ones taken out. */
export class Fleet {
  readonly sites: readonly Site[];
  /** The keys of the taints on all sites. */
  readonly taintKeys = new Set<string>();
  readonly #cluster: ClusterView;
  readonly #absent: ReadonlySet<string>;
  readonly #sitesByName = new Map<string, Site>();
  readonly #hosts = new Map<string, Node | null>();
  readonly #sitesByLabel = new Map<string, Map<string | undefined, Site[]>>();
  readonly #bootingByDaemon = new Map<string, Node[]>();

  constructor(cluster: ClusterView, open: readonly Node[], absent: ReadonlySet<string>) {
    this.#cluster = cluster;
    this.#absent = absent;
    this.sites = open.map((node, index) => {
      const isUp = cluster.nodes.has(node.name) && !absent.has(node.name);
      return { node, index, daemons: isUp ? undefined : expectedDaemons(cluster, node) };
    });
    for (const site of this.sites) {
      this.#sitesByName.set(site.node.name, site);
      for (const { key } of site.node.taints) this.taintKeys.add(key);
    }
  }

  /** Open or not: each is a topology domain. */
  allNodes(): Node[] {
    const nodes = this.sites.map(({ node }) => node);
    for (const [name, node] of this.#cluster.nodes) {
      if (!this.#sitesByName.has(name) && !this.#absent.has(name)) nodes.push(node);
    }
    return nodes;
  }

  /** The node that the indexed pods with this `nodeName` are on, unless it is gone. */
  hostNamed(name: string | undefined): Node | undefined {
    if (name === undefined) return undefined;
    let host = this.#hosts.get(name);
    if (host === undefined) {
      const indexed = this.#absent.has(name) ? undefined : this.#cluster.nodes.get(name);
      host = indexed ? (this.#sitesByName.get(name)?.node ?? indexed) : null;
      this.#hosts.set(name, host);
    }
    return host ?? undefined;
  }

  siteOf(node: Node): Site | undefined {
    return this.#sitesByName.get(node.name);
  }

  sitesWith(key: string, value: string): readonly Site[] {
    const byValue = remembered(this.#sitesByLabel, key, () =>
      Map.groupBy(this.sites, ({ node }) => (key === NODE_NAME_FIELD ? node.name : node.labels[key])),
    );
    return byValue.get(value) ?? [];
  }

  /** The nodes yet to boot that will run this DaemonSet. */
  bootingWith(daemonSetId: string): readonly Node[] {
    return remembered(this.#bootingByDaemon, daemonSetId, () =>
      this.sites.filter(({ daemons }) => daemons?.some(({ id }) => id === daemonSetId)).map(({ node }) => node),
    );
  }
}
