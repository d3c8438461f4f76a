/**
 * Judges a pod's spread and affinity by the topology domains that the rollout will leave behind.
 *
 * kube-scheduler counts every Node, even a cordoned one. So a drained node keeps a spread over hosts from putting
 * more than `maxSkew` pods on any new node, and pods that require each other can never leave their host.
 */
import type { ClusterView } from "../model/index/cluster-index.ts";
import { queryMatches } from "../model/index/label-index.ts";
import type { Node, Pod, TopologySpread } from "../model/cluster.ts";
import { workloadIdOf } from "../model/pods.ts";
import type { Topology } from "./domain-counts.ts";
import { affinityQueryOf, isInAffinityCycle, requiredPodsOf } from "./pod-affinity.ts";
import type { PodCounts } from "./pod-counts.ts";
import { antiAffinityRulesOf, type RuleReader, spreadNodesOf, spreadQueryOf, spreadSlackOf } from "./topology-rules.ts";
import { getOrCompute } from "../../lib/memo.ts";

interface Domains {
  readonly lasting: Topology;
  readonly lastingCount: number;
  /** These domains go with their nodes, so their pods have yet to be placed in the lasting ones. */
  readonly vanishing: Topology;
}

export class FinalRuleBuilder {
  readonly #cluster: ClusterView;
  readonly #finalNodes: readonly Node[];
  readonly #podCounts: PodCounts;
  readonly #domains = new Map<string, Domains>();

  constructor(cluster: ClusterView, finalNodes: readonly Node[], podCounts: PodCounts) {
    this.#cluster = cluster;
    this.#finalNodes = finalNodes;
    this.#podCounts = podCounts;
  }

  /** Anti-affinity still counts the pods on old nodes, since it forbids even a short time side by side. */
  rulesOf(pod: Pod): RuleReader[] {
    return [
      ...pod.constraints.spread.map((spread) => this.#spread(pod, spread)),
      ...this.#affinity(pod),
      ...antiAffinityRulesOf(pod, this.#podCounts),
    ];
  }

  /** A domain may run ahead as far as the pods that have yet to move can bring the others level with it. */
  #spread(pod: Pod, spread: TopologySpread): RuleReader {
    const { id, isSelected, isTolerated } = spreadNodesOf(pod.constraints, spread);
    const { lasting, lastingCount, vanishing } = this.#domainsOf(id, spread.topologyKey, isSelected, isTolerated);
    const counts = this.#podCounts.matching(spreadQueryOf(pod, spread), lasting);
    const toMove = this.#podCounts.matching(spreadQueryOf(pod, spread), vanishing);
    const slack = spreadSlackOf(pod, spread);
    return () => {
      const minCount = lastingCount < spread.minDomains ? 0 : counts.minCountAfter(toMove.total, lastingCount);
      return { kind: "spread", counts, min: 0, max: minCount + slack };
    };
  }

  /** Of pods that require each other, one has to go first. The scheduler allows that only if no other exists at all. */
  #affinity(pod: Pod): RuleReader[] {
    if (pod.constraints.affinity.length === 0) return [];
    const query = affinityQueryOf(pod);
    const termCounts = pod.constraints.affinity.map(({ topologyKey: key }) =>
      this.#podCounts.matching(query, this.#domainsOf(key, key).lasting),
    );
    const mayGoFirst = queryMatches(query, pod) || isInAffinityCycle(this.#cluster, pod);
    const mayAlwaysLead = mayGoFirst && this.#isFollowedToEachHost(pod);
    return termCounts.map((counts) => () => {
      const leads = mayAlwaysLead || (mayGoFirst && termCounts.every(({ isEmpty }) => isEmpty));
      return { kind: "affinity", counts, min: leads ? 0 : 1, max: Infinity };
    });
  }

  /** Some required pod has yet to move, and its anti-affinity will keep it from joining its siblings instead. */
  #isFollowedToEachHost(pod: Pod): boolean {
    const finalNames = new Set(this.#finalNodes.map(({ name }) => name));
    return requiredPodsOf(this.#cluster, pod).some((other) => {
      const host = this.#podCounts.hostOf(other);
      const avoidsSiblings = other.constraints.antiAffinity.some((term) => queryMatches(term, other));
      return host && !finalNames.has(host.name) && avoidsSiblings && workloadIdOf(other) !== workloadIdOf(pod);
    });
  }

  #domainsOf(
    id: string,
    key: string,
    isSelected: (node: Node) => boolean = () => true,
    isTolerated: (node: Node) => boolean = () => true,
  ): Domains {
    return getOrCompute(this.#domains, id, () => {
      const eligible = this.#finalNodes.filter((node) => isSelected(node) && isTolerated(node));
      const values = new Set(eligible.map(({ labels }) => labels[key]));
      const topology = (lasts: boolean): Topology => ({
        id: `${lasts ? "lasting" : "vanishing"} ${id}`,
        key,
        domainOf: (node) => (isSelected(node) && values.has(node.labels[key]) === lasts ? node.labels[key] : undefined),
      });
      return { lasting: topology(true), lastingCount: values.size, vanishing: topology(false) };
    });
  }
}
