import type { Node } from "../model/cluster.ts";

/** A topology assigns nodes to domains, such as zones or hosts. */
export interface Topology {
  /** Equal topologies have the same id. */
  readonly id: string;
  readonly key: string;
  /** Returns undefined for a node whose pods do not count. */
  readonly domainOf: (node: Node) => string | undefined;
}

export const topologyOf = (key: string): Topology => ({ id: key, key, domainOf: (node) => node.labels[key] });

let lastVersion = 0;

/** Counts the pods of one kind in each domain of a topology. */
export class DomainCounts {
  readonly topology: Topology;
  /** The version changes with each reservation and is unique among all instances, so it can serve as a cache key. */
  version = ++lastVersion;
  total = 0;
  readonly #counts = new Map<string, number>();
  /** Maps a pod count to the number of domains that have it, so that `minCount` need not visit every host. */
  #domainsByCount: Map<number, number> | undefined;

  constructor(topology: Topology) {
    this.topology = topology;
  }

  get isEmpty(): boolean {
    return this.#counts.size === 0;
  }

  in(domain: string | undefined): number {
    return domain === undefined ? 0 : (this.#counts.get(domain) ?? 0);
  }

  /** Returns the pod count of the emptiest domain, given how many domains there are. */
  minCount(domains: number): number {
    if (this.isEmpty || this.#counts.size < domains) return 0;
    if (!this.#domainsByCount) {
      this.#domainsByCount = new Map();
      for (const count of this.#counts.values()) addCount(this.#domainsByCount, count, 1);
    }
    return Math.min(...this.#domainsByCount.keys());
  }

  /**
   * Returns what `minCount` would be once more pods have each gone to the emptiest domain. For example, 3 more pods
   * turn the counts 3, 1 and 0 into 3, 2 and 2.
   */
  minCountAfter(pods: number, domains: number): number {
    if (domains === 0) return 0;
    // The fullest domains get none of the pods for as long as they are above the average of those that are left.
    let [sum, left] = [this.total + pods, domains];
    for (const count of [...this.#counts.values()].sort((a, b) => b - a)) {
      if (count * left <= sum) break;
      sum -= count;
      left--;
    }
    return Math.floor(sum / left);
  }

  bumpVersion(): void {
    this.version = ++lastVersion;
  }

  add(node: Node, change: 1 | -1): void {
    const domain = this.topology.domainOf(node);
    if (domain === undefined) return;
    this.total += change;
    const after = addCount(this.#counts, domain, change);
    if (!this.#domainsByCount) return;
    if (after - change > 0) addCount(this.#domainsByCount, after - change, -1);
    if (after > 0) addCount(this.#domainsByCount, after, 1);
  }
}

function addCount<Key>(counts: Map<Key, number>, key: Key, change: number): number {
  const count = (counts.get(key) ?? 0) + change;
  if (count === 0) counts.delete(key);
  else counts.set(key, count);
  return count;
}
