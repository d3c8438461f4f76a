import type { ClusterView } from "../model/index/cluster-index.ts";
import { type Node, NODE_NAME_FIELD, type Workload } from "../model/cluster.ts";
import { expectedDaemonSets } from "./daemonsets.ts";
import { getOrCompute } from "../../lib/memo.ts";

/** A node that may take pods. */
export interface CandidateNode {
  readonly node: Node;
  /** Its place in `Fleet.sites`. */
  readonly index: number;
  /** Set for a node yet to boot: the DaemonSets that it starts with. */
  readonly daemonSets: readonly Workload[] | undefined;
}

/** The nodes of a scene: the cluster's, with the open ones put in and the absent ones taken out. */
export class SchedulerNodes {
  readonly candidates: readonly CandidateNode[];
  /** The keys of the taints on all sites. */
  readonly taintKeys = new Set<string>();
  readonly #cluster: ClusterView;
  readonly #absent: ReadonlySet<string>;
  readonly #candidatesByName = new Map<string, CandidateNode>();
  readonly #hosts = new Map<string, Node | null>();
  readonly #candidatesByLabel = new Map<string, Map<string | undefined, CandidateNode[]>>();
  readonly #bootingByDaemon = new Map<string, Node[]>();

  constructor(cluster: ClusterView, open: readonly Node[], absent: ReadonlySet<string>) {
    this.#cluster = cluster;
    this.#absent = absent;
    this.candidates = open.map((node, index) => {
      const isUp = cluster.nodes.has(node.name) && !absent.has(node.name);
      return { node, index, daemonSets: isUp ? undefined : expectedDaemonSets(cluster, node) };
    });
    for (const candidate of this.candidates) {
      this.#candidatesByName.set(candidate.node.name, candidate);
      for (const { key } of candidate.node.taints) this.taintKeys.add(key);
    }
  }

  /** Open or not: each is a topology domain. */
  allNodes(): Node[] {
    const nodes = this.candidates.map(({ node }) => node);
    for (const [name, node] of this.#cluster.nodes) {
      if (!this.#candidatesByName.has(name) && !this.#absent.has(name)) nodes.push(node);
    }
    return nodes;
  }

  /** The node that the indexed pods with this `nodeName` are on, unless it is gone. */
  hostNamed(name: string | undefined): Node | undefined {
    if (name === undefined) return undefined;
    let host = this.#hosts.get(name);
    if (host === undefined) {
      const indexed = this.#absent.has(name) ? undefined : this.#cluster.nodes.get(name);
      host = indexed ? (this.#candidatesByName.get(name)?.node ?? indexed) : null;
      this.#hosts.set(name, host);
    }
    return host ?? undefined;
  }

  candidateOf(node: Node): CandidateNode | undefined {
    return this.#candidatesByName.get(node.name);
  }

  candidatesWith(key: string, value: string): readonly CandidateNode[] {
    const byValue = getOrCompute(this.#candidatesByLabel, key, () =>
      Map.groupBy(this.candidates, ({ node }) => (key === NODE_NAME_FIELD ? node.name : node.labels[key])),
    );
    return byValue.get(value) ?? [];
  }

  /** The nodes yet to boot that will run this DaemonSet. */
  bootingWith(daemonSetId: string): readonly Node[] {
    return getOrCompute(this.#bootingByDaemon, daemonSetId, () =>
      this.candidates
        .filter(({ daemonSets }) => daemonSets?.some(({ id }) => id === daemonSetId))
        .map(({ node }) => node),
    );
  }
}
