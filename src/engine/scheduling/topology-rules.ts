/** The constraints that depend on other pods, after kube-scheduler's PodTopologySpread and InterPodAffinity filters. */
import { covers, type PodQuery, queryMatches } from "../model/index/label-index.ts";
import type { Needs, Node, Pod, PodTerm, Spread } from "../model/cluster.ts";
import { matches, selectsNode } from "../model/selectors.ts";
import { toleratesNode } from "./node-filters.ts";
import type { Census } from "./pod-counts.ts";
import type { Fleet } from "./node-list.ts";
import { remembered } from "../../lib/memo.ts";
import { type Tally, type Topology, topologyOf } from "./domain-counts.ts";

/** The count in a node's domain must lie within bounds. */
export interface Rule {
  readonly kind: "spread" | "affinity" | "antiAffinity" | "repulsion";
  readonly tally: Tally;
  readonly least: number;
  readonly most: number;
}

/** Bounds follow the counts, so a rule is read anew for each search. */
export type RuleReader = () => Rule;

interface SpreadTopology extends Topology {
  readonly domains: number;
}

export function obeys({ kind, tally, least, most }: Rule, node: Node): boolean {
  const domain = node.labels[tally.topology.key];
  if (domain === undefined) return kind === "antiAffinity" || kind === "repulsion";
  const count = tally.in(domain);
  return count >= least && count <= most;
}

export const repulsionRule = (tally: Tally): Rule => ({ kind: "repulsion", tally, least: 0, most: 0 });

function bothOf(a: PodQuery, b: PodQuery): PodQuery {
  const selector = a.selector && b.selector && [...a.selector, ...b.selector];
  if (a.namespaces === "all") return { selector, namespaces: b.namespaces };
  return { selector, namespaces: a.namespaces.filter((namespace) => covers(b, namespace)) };
}

/** Turns a pod's own constraints into rules. */
export class Rulebook {
  readonly #fleet: Fleet;
  readonly #census: Census;
  readonly #topologies = new Map<string, SpreadTopology>();

  constructor(fleet: Fleet, census: Census) {
    this.#fleet = fleet;
    this.#census = census;
  }

  rulesOf(pod: Pod): RuleReader[] {
    return [
      ...pod.needs.spread.map((spread) => this.#spread(pod, spread)),
      ...this.#affinity(pod),
      ...pod.needs.antiAffinity.map((term) => this.#antiAffinity(term)),
    ];
  }

  #spread(pod: Pod, spread: Spread): RuleReader {
    const topology = this.#spreadTopology(pod.needs, spread);
    // The scheduler counts no pod for an empty selector, although that selector matches the pod itself.
    const selector = spread.selector?.length ? spread.selector : undefined;
    const tally = this.#census.matching({ namespaces: [pod.namespace], selector }, topology);
    const slack = spread.maxSkew - (matches(spread.selector, pod.labels) ? 1 : 0);
    return () => {
      const floor = topology.domains < spread.minDomains ? 0 : tally.least(topology.domains);
      return { kind: "spread", tally, least: 0, most: floor + slack };
    };
  }

  #spreadTopology(needs: Needs, { topologyKey: key, honoursNodeAffinity, honoursTaints }: Spread): SpreadTopology {
    const keys = needs.spread.map(({ topologyKey }) => topologyKey);
    const selection = honoursNodeAffinity && [needs.nodeSelector, needs.nodeAffinity];
    const id = JSON.stringify([key, keys, selection, honoursTaints && needs.tolerations]);
    return remembered(this.#topologies, id, () => {
      const isEligible = (node: Node): boolean =>
        keys.every((required) => node.labels[required] !== undefined) &&
        (!honoursNodeAffinity || selectsNode(needs, node)) &&
        (!honoursTaints || toleratesNode(needs, node));
      const domainsByNode = new Map<Node, string | undefined>();
      for (const node of this.#fleet.allNodes()) if (isEligible(node)) domainsByNode.set(node, node.labels[key]);
      const domains = new Set(domainsByNode.values()).size;
      return { id: `spread ${this.#topologies.size}`, key, domainOf: (node) => domainsByNode.get(node), domains };
    });
  }

  #affinity(pod: Pod): RuleReader[] {
    const terms = pod.needs.affinity;
    if (terms.length === 0) return [];
    // Only a pod that matches every term counts for any of them.
    const query = terms.reduce<PodQuery>(bothOf, { namespaces: "all", selector: [] });
    const tallies = terms.map(({ topologyKey }) => this.#census.matching(query, topologyOf(topologyKey)));
    const attractsItself = queryMatches(query, pod);
    return tallies.map((tally) => () => {
      const isFirstOfItsKind = attractsItself && tallies.every(({ isEmpty }) => isEmpty);
      return { kind: "affinity", tally, least: isFirstOfItsKind ? 0 : 1, most: Infinity };
    });
  }

  #antiAffinity(term: PodTerm): RuleReader {
    const tally = this.#census.matching(term, topologyOf(term.topologyKey));
    return () => ({ kind: "antiAffinity", tally, least: 0, most: 0 });
  }
}
