/** These rules depend on other pods. They follow kube-scheduler's PodTopologySpread and InterPodAffinity filters. */
import { type PodQuery, queryMatches } from "../model/index/label-index.ts";
import type { SchedulingConstraints, Node, Pod, TopologySpread } from "../model/cluster.ts";
import { matches, selectsNode } from "../model/selectors.ts";
import { toleratesNode } from "./node-filters.ts";
import { affinityQueryOf } from "./pod-affinity.ts";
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

/**
 * kube-scheduler counts no pod for an empty selector, although that selector matches the pod itself. See
 * countPodsMatchSelector in
 * https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/scheduler/framework/plugins/podtopologyspread/common.go
 */
export const spreadQueryOf = ({ namespace }: Pod, { selector }: TopologySpread): PodQuery => ({
  namespaces: [namespace],
  selector: selector?.length ? selector : undefined,
});

/**
 * For example, with maxSkew 1 and zones of 2, 2 and 3 pods, a pod that matches its own selector has a slack of 0. It
 * may go only to a zone with at most 2 + 0 pods.
 */
export const spreadSlackOf = ({ labels }: Pod, { maxSkew, selector }: TopologySpread): number =>
  maxSkew - (matches(selector, labels) ? 1 : 0);

/** A node counts for a spread if it passes both tests. Spreads that count the same nodes have the same id. */
interface SpreadNodes {
  readonly id: string;
  readonly isSelected: (node: Node) => boolean;
  readonly isTolerated: (node: Node) => boolean;
}

export function spreadNodesOf(constraints: SchedulingConstraints, spread: TopologySpread): SpreadNodes {
  const { topologyKey, honoursNodeAffinity, honoursTaints } = spread;
  const keys = constraints.spread.map((each) => each.topologyKey);
  const selection = honoursNodeAffinity && [constraints.nodeSelector, constraints.nodeAffinity];
  return {
    id: JSON.stringify([topologyKey, keys, selection, honoursTaints && constraints.tolerations]),
    isSelected: (node) =>
      keys.every((key) => node.labels[key] !== undefined) && (!honoursNodeAffinity || selectsNode(constraints, node)),
    isTolerated: (node) => !honoursTaints || toleratesNode(constraints, node),
  };
}

export const antiAffinityRulesOf = ({ constraints }: Pod, podCounts: PodCounts): RuleReader[] =>
  constraints.antiAffinity.map((term) => {
    const counts = podCounts.matching(term, topologyOf(term.topologyKey));
    return () => ({ kind: "antiAffinity", counts, min: 0, max: 0 });
  });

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
      ...antiAffinityRulesOf(pod, this.#podCounts),
    ];
  }

  #spread(pod: Pod, spread: TopologySpread): RuleReader {
    const topology = this.#spreadTopology(pod.constraints, spread);
    const counts = this.#podCounts.matching(spreadQueryOf(pod, spread), topology);
    const slack = spreadSlackOf(pod, spread);
    return () => {
      const minCount = topology.domains < spread.minDomains ? 0 : counts.minCount(topology.domains);
      return { kind: "spread", counts, min: 0, max: minCount + slack };
    };
  }

  #spreadTopology(constraints: SchedulingConstraints, spread: TopologySpread): SpreadTopology {
    const key = spread.topologyKey;
    const { id, isSelected, isTolerated } = spreadNodesOf(constraints, spread);
    return getOrCompute(this.#topologies, id, () => {
      const domainsByNode = new Map<Node, string | undefined>();
      for (const node of this.#nodes.allNodes())
        if (isSelected(node) && isTolerated(node)) domainsByNode.set(node, node.labels[key]);
      const domains = new Set(domainsByNode.values()).size;
      return { id: `spread ${this.#topologies.size}`, key, domainOf: (node) => domainsByNode.get(node), domains };
    });
  }

  #affinity(pod: Pod): RuleReader[] {
    const terms = pod.constraints.affinity;
    if (terms.length === 0) return [];
    const query = affinityQueryOf(pod);
    const termCounts = terms.map(({ topologyKey }) => this.#podCounts.matching(query, topologyOf(topologyKey)));
    const matchesItself = queryMatches(query, pod);
    return termCounts.map((counts) => () => {
      const isFirstOfItsKind = matchesItself && termCounts.every(({ isEmpty }) => isEmpty);
      return { kind: "affinity", counts, min: isFirstOfItsKind ? 0 : 1, max: Infinity };
    });
  }
}
