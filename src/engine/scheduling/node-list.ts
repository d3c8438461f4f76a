import type { ClusterView, NodeLoad } from "../model/index/cluster-index.ts";
import { type Node, NODE_NAME_FIELD, type Workload } from "../model/cluster.ts";
import { expectedDaemonSets } from "./daemonsets.ts";
import { getOrCompute } from "../../lib/memo.ts";

/** A node that may take pods. */
export interface CandidateNode {
  readonly node: Node;
  /** The node's position in `SchedulerNodes.candidates`. */
  readonly index: number;
  readonly load: NodeLoad;
  /** The DaemonSets that a node will start with. This is undefined for a node that exists already. */
  readonly daemonSets: readonly Workload[] | undefined;
}

/** One resource on all nodes, by `CandidateNode.index`. Typed arrays keep the millions of reads in a search fast. */
export interface ResourceAmounts {
  readonly free: Float64Array;
  readonly allocatable: Float64Array;
}

function requestedOn({ load, daemonSets }: CandidateNode, resource: string): number {
  if (!daemonSets) return load.requested[resource] ?? 0;
  return daemonSets.reduce((sum, { daemonConstraints }) => sum + (daemonConstraints?.requests[resource] ?? 0), 0);
}

/** The nodes that the scheduler sees: those of the cluster, plus the candidates, minus those declared absent. */
export class SchedulerNodes {
  readonly candidates: readonly CandidateNode[];
  /** The keys of the taints on all candidate nodes. */
  readonly taintKeys = new Set<string>();
  /** The candidates that pass a pod's node filters, by `nodeFilterKey`. */
  readonly filtered = new Map<string, readonly CandidateNode[]>();
  readonly #cluster: ClusterView;
  readonly #amounts = new Map<string, ResourceAmounts>();
  readonly #absent: ReadonlySet<string>;
  readonly #candidatesByName = new Map<string, CandidateNode>();
  readonly #hosts = new Map<string, Node | null>();
  readonly #candidatesByLabel = new Map<string, Map<string | undefined, CandidateNode[]>>();
  readonly #bootingByDaemon = new Map<string, Node[]>();

  constructor(cluster: ClusterView, candidates: readonly Node[], absent: ReadonlySet<string>) {
    this.#cluster = cluster;
    this.#absent = absent;
    this.candidates = candidates.map((node, index) => {
      const isUp = cluster.nodes.has(node.name) && !absent.has(node.name);
      return {
        node,
        index,
        load: cluster.loadOf(node.name),
        daemonSets: isUp ? undefined : expectedDaemonSets(cluster, node),
      };
    });
    for (const candidate of this.candidates) {
      this.#candidatesByName.set(candidate.node.name, candidate);
      for (const { key } of candidate.node.taints) this.taintKeys.add(key);
    }
  }

  /** Returns the amounts before any reservation. */
  amountsOf(resource: string): ResourceAmounts {
    return getOrCompute(this.#amounts, resource, () => {
      const [free, allocatable] = [new Float64Array(this.candidates.length), new Float64Array(this.candidates.length)];
      for (const candidate of this.candidates) {
        const whole = candidate.node.allocatable[resource] ?? 0;
        allocatable[candidate.index] = whole;
        free[candidate.index] = whole - requestedOn(candidate, resource);
      }
      return { free, allocatable };
    });
  }

  /** Includes the nodes that are not candidates, because they still form topology domains. */
  allNodes(): Node[] {
    const nodes = this.candidates.map(({ node }) => node);
    for (const [name, node] of this.#cluster.nodes) {
      if (!this.#candidatesByName.has(name) && !this.#absent.has(name)) nodes.push(node);
    }
    return nodes;
  }

  /** Returns the node that hosts the existing pods with this `nodeName`, unless it is absent. */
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

  /** Lists the nodes that have yet to boot and will run this DaemonSet. */
  bootingWith(daemonSetId: string): readonly Node[] {
    return getOrCompute(this.#bootingByDaemon, daemonSetId, () =>
      this.candidates
        .filter(({ daemonSets }) => daemonSets?.some(({ id }) => id === daemonSetId))
        .map(({ node }) => node),
    );
  }
}
