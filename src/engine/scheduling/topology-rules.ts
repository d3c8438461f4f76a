/** The constraints that depend on other pods, after kube-scheduler's PodTopologySpread and InterPodAffinity filters. */
import { coversNamespace, type PodQuery, queryMatches } from "../model/index/label-index.ts";
import type { SchedulingConstraints, Node, Pod, PodTerm, TopologySpread } from "../model/cluster.ts";
import { matches, selectsNode } from "../model/selectors.ts";
import { toleratesNode } from "./node-filters.ts";
import type { PodCounts } from "./pod-counts.ts";
import type { SchedulerNodes } from "./node-list.ts";
import { getOrCompute } from "../../lib/memo.ts";
import { type DomainCounts, type Topology, topologyOf } from "./domain-counts.ts";

/** The count in a node's domain must lie within bounds. */
export interface TopologyRule {
  readonly kind: "spread" | "affinity" | "antiAffinity" | "repulsion";
  readonly counts: DomainCounts;
  readonly min: number;
  readonly max: number;
}

/** Bounds follow the counts, so a rule is read anew for each search. */
export type RuleReader = () => TopologyRule;

interface SpreadTopology extends Topology {
  readonly domains: number;
}

export function satisfiesRule({ kind, counts, min, max }: TopologyRule, node: Node): boolean {
  const domain = node.labels[counts.topology.key];
  if (domain === undefined) return kind === "antiAffinity" || kind === "repulsion";
  const count = counts.in(domain);
  return count >= min && count <= max;
}

export const existingAntiAffinityRule = (counts: DomainCounts): TopologyRule => ({
  kind: "repulsion",
  counts,
  min: 0,
  max: 0,
});

function bothOf(a: PodQuery, b: PodQuery): PodQuery {
  const selector = a.selector && b.selector && [...a.selector, ...b.selector];
  if (a.namespaces === "all") return { selector, namespaces: b.namespaces };
  return { selector, namespaces: a.namespaces.filter((namespace) => coversNamespace(b, namespace)) };
}

/** Turns a pod's own constraints into rules. */
export class TopologyRuleBuilder {
  readonly #nodes: SchedulerNodes;
  readonly #podCounts: PodCounts;
  readonly #topologies = new Map<string, SpreadTopology>();

  constructor(nodes: SchedulerNodes, podCounts: PodCounts) {
    this.#nodes = nodes;
    this.#podCounts = podCounts;
  }

  rulesOf(pod: Pod): RuleReader[] {
    return [
      ...pod.constraints.spread.map((spread) => this.#spread(pod, spread)),
      ...this.#affinity(pod),
      ...pod.constraints.antiAffinity.map((term) => this.#antiAffinity(term)),
    ];
  }

  #spread(pod: Pod, spread: TopologySpread): RuleReader {
    const topology = this.#spreadTopology(pod.constraints, spread);
    // The scheduler counts no pod for an empty selector, although that selector matches the pod itself.
    const selector = spread.selector?.length ? spread.selector : undefined;
    const counts = this.#podCounts.matching({ namespaces: [pod.namespace], selector }, topology);
    const slack = spread.maxSkew - (matches(spread.selector, pod.labels) ? 1 : 0);
    return () => {
      const floor = topology.domains < spread.minDomains ? 0 : counts.minCount(topology.domains);
      return { kind: "spread", counts, min: 0, max: floor + slack };
    };
  }

  #spreadTopology(
    needs: SchedulingConstraints,
    { topologyKey: key, honoursNodeAffinity, honoursTaints }: TopologySpread,
  ): SpreadTopology {
    const keys = needs.spread.map(({ topologyKey }) => topologyKey);
    const selection = honoursNodeAffinity && [needs.nodeSelector, needs.nodeAffinity];
    const id = JSON.stringify([key, keys, selection, honoursTaints && needs.tolerations]);
    return getOrCompute(this.#topologies, id, () => {
      const isEligible = (node: Node): boolean =>
        keys.every((required) => node.labels[required] !== undefined) &&
        (!honoursNodeAffinity || selectsNode(needs, node)) &&
        (!honoursTaints || toleratesNode(needs, node));
      const domainsByNode = new Map<Node, string | undefined>();
      for (const node of this.#nodes.allNodes()) if (isEligible(node)) domainsByNode.set(node, node.labels[key]);
      const domains = new Set(domainsByNode.values()).size;
      return { id: `spread ${this.#topologies.size}`, key, domainOf: (node) => domainsByNode.get(node), domains };
    });
  }

  #affinity(pod: Pod): RuleReader[] {
    const terms = pod.constraints.affinity;
    if (terms.length === 0) return [];
    // Only a pod that matches every term counts for any of them.
    const query = terms.reduce<PodQuery>(bothOf, { namespaces: "all", selector: [] });
    const termCounts = terms.map(({ topologyKey }) => this.#podCounts.matching(query, topologyOf(topologyKey)));
    const matchesItself = queryMatches(query, pod);
    return termCounts.map((counts) => () => {
      const isFirstOfItsKind = matchesItself && termCounts.every(({ isEmpty }) => isEmpty);
      return { kind: "affinity", counts, min: isFirstOfItsKind ? 0 : 1, max: Infinity };
    });
  }

  #antiAffinity(term: PodTerm): RuleReader {
    const counts = this.#podCounts.matching(term, topologyOf(term.topologyKey));
    return () => ({ kind: "antiAffinity", counts, min: 0, max: 0 });
  }
}
