import type { Node } from "../model/cluster.ts";

/** How nodes fall into topology domains. */
export interface Topology {
  /** Equal for equal topologies. */
  readonly id: string;
  readonly key: string;
  /** Undefined for a node whose pods do not count. */
  readonly domainOf: (node: Node) => string | undefined;
}

export const topologyOf = (key: string): Topology => ({ id: key, key, domainOf: (node) => node.labels[key] });

/** How many pods of some kind each domain holds. */
export class Tally {
  readonly topology: Topology;
  /** Rises with each lasting change. */
  version = 0;
  readonly #counts = new Map<string, number>();
  /** How many domains hold each count, so that finding the least does not visit every host. */
  readonly #domainsByCount = new Map<number, number>();

  constructor(topology: Topology) {
    this.topology = topology;
  }

  get isEmpty(): boolean {
    return this.#counts.size === 0;
  }

  in(domain: string | undefined): number {
    return domain === undefined ? 0 : (this.#counts.get(domain) ?? 0);
  }

  /** The count of the emptiest domain, given how many domains there are. */
  least(domains: number): number {
    return this.isEmpty || this.#counts.size < domains ? 0 : Math.min(...this.#domainsByCount.keys());
  }

  add(node: Node, change: 1 | -1): void {
    const domain = this.topology.domainOf(node);
    if (domain === undefined) return;
    const before = this.in(domain);
    const after = shift(this.#counts, domain, change);
    if (before > 0) shift(this.#domainsByCount, before, -1);
    if (after > 0) shift(this.#domainsByCount, after, 1);
  }
}

function shift<Key>(counts: Map<Key, number>, key: Key, change: number): number {
  const count = (counts.get(key) ?? 0) + change;
  if (count === 0) counts.delete(key);
  else counts.set(key, count);
  return count;
}
