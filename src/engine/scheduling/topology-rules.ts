/** These rules depend on other pods. They follow kube-scheduler's PodTopologySpread and InterPodAffinity filters. */
import { coversNamespace, type PodQuery, queryMatches } from "../model/index/label-index.ts";
import type { SchedulingConstraints, Node, Pod, PodTerm, TopologySpread } from "../model/cluster.ts";
import { matches, selectsNode } from "../model/selectors.ts";
import { toleratesNode } from "./node-filters.ts";
import type { PodCounts } from "./pod-counts.ts";
import type { SchedulerNodes } from "./node-list.ts";
import { getOrCompute } from "../../lib/memo.ts";
import { type DomainCounts, type Topology, topologyOf } from "./domain-counts.ts";

/** A node satisfies the rule if the pod count of its domain is between `min` and `max`. */
export interface TopologyRule {
  readonly kind: "spread" | "affinity" | "antiAffinity" | "existingAntiAffinity";
  readonly counts: DomainCounts;
  readonly min: number;
  readonly max: number;
}

/** A rule's bounds change with the counts, so the rule is read again for each search. */
export type RuleReader = () => TopologyRule;

interface SpreadTopology extends Topology {
  readonly domains: number;
}

export function satisfiesRule({ kind, counts, min, max }: TopologyRule, node: Node): boolean {
  const domain = node.labels[counts.topology.key];
  if (domain === undefined) return kind === "antiAffinity" || kind === "existingAntiAffinity";
  const count = counts.in(domain);
  return count >= min && count <= max;
}

export const existingAntiAffinityRule = (counts: DomainCounts): TopologyRule => ({
  kind: "existingAntiAffinity",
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
    // kube-scheduler counts no pod for an empty selector, although that selector matches the pod itself. See
    // countPodsMatchSelector in
    // https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/scheduler/framework/plugins/podtopologyspread/common.go
    const selector = spread.selector?.length ? spread.selector : undefined;
    const counts = this.#podCounts.matching({ namespaces: [pod.namespace], selector }, topology);
    // For example, with maxSkew 1 and zones of 2, 2 and 3 pods, a pod that matches its own selector has a slack of 0.
    // It may go only to a zone with at most 2 + 0 pods.
    const slack = spread.maxSkew - (matches(spread.selector, pod.labels) ? 1 : 0);
    return () => {
      const minCount = topology.domains < spread.minDomains ? 0 : counts.minCount(topology.domains);
      return { kind: "spread", counts, min: 0, max: minCount + slack };
    };
  }

  #spreadTopology(
    constraints: SchedulingConstraints,
    { topologyKey: key, honoursNodeAffinity, honoursTaints }: TopologySpread,
  ): SpreadTopology {
    const keys = constraints.spread.map(({ topologyKey }) => topologyKey);
    const selection = honoursNodeAffinity && [constraints.nodeSelector, constraints.nodeAffinity];
    const id = JSON.stringify([key, keys, selection, honoursTaints && constraints.tolerations]);
    return getOrCompute(this.#topologies, id, () => {
      const isEligible = (node: Node): boolean =>
        keys.every((required) => node.labels[required] !== undefined) &&
        (!honoursNodeAffinity || selectsNode(constraints, node)) &&
        (!honoursTaints || toleratesNode(constraints, node));
      const domainsByNode = new Map<Node, string | undefined>();
      for (const node of this.#nodes.allNodes()) if (isEligible(node)) domainsByNode.set(node, node.labels[key]);
      const domains = new Set(domainsByNode.values()).size;
      return { id: `spread ${this.#topologies.size}`, key, domainOf: (node) => domainsByNode.get(node), domains };
    });
  }

  #affinity(pod: Pod): RuleReader[] {
    const terms = pod.constraints.affinity;
    if (terms.length === 0) return [];
    // kube-scheduler counts a pod for an affinity term only if it matches all the terms. See podMatchesAllAffinityTerms
    // in
    // https://github.com/kubernetes/kubernetes/blob/master/pkg/scheduler/framework/plugins/interpodaffinity/filtering.go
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
