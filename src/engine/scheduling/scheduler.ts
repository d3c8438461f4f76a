import type { ClusterView } from "../model/index/cluster-index.ts";
import type { SchedulingConstraints, Node, Pod, Volume } from "../model/cluster.ts";
import { nodeFilterKey, passesNodeFilters, filterNodes } from "./node-filters.ts";
import { PodCounts } from "./pod-counts.ts";
import { SchedulerNodes, type CandidateNode } from "./node-list.ts";
import { getOrCompute } from "../../lib/memo.ts";
import { describeUnschedulable } from "./unschedulable-reasons.ts";
import { fitsRequests, NodeResources } from "./node-resources.ts";
import {
  satisfiesRule,
  existingAntiAffinityRule,
  type TopologyRule,
  TopologyRuleBuilder,
  type RuleReader,
} from "./topology-rules.ts";
import { type SearchResult, NodeSearch } from "./node-search.ts";
import type { DomainCounts } from "./domain-counts.ts";

export interface SchedulerOptions {
  /**
   * The nodes that may take pods. Their own taints and cordons still apply. A candidate with the name of an existing
   * node replaces that node. Any other has yet to boot: it forms a topology domain too, and starts with its DaemonSet
   * pods.
   */
  readonly candidates: readonly Node[];
  /** The names of existing nodes to treat as removed, with all their pods. */
  readonly absent?: ReadonlySet<string>;
  /**
   * Tells whether a pod has been evicted, which the index may not show yet. Such a pod will soon be gone, so it counts
   * for no affinity, anti-affinity or spread. On a candidate node it still holds resources and ports.
   */
  readonly isEvicted?: (pod: Pod) => boolean;
  /** Tells whether a volume's claim will be replaced, in which case the volume ties its pod to no node. */
  readonly isDiscarded?: (volume: Volume) => boolean;
}

/**
 * Predicts where kube-scheduler's hard constraints let a pod go. A Scheduler caches what it reads of the cluster, so
 * make one for each decision and drop it once the index changes.
 */
export class Scheduler {
  readonly #cluster: ClusterView;
  readonly #options: SchedulerOptions;
  #cachedPlacer: Placer | undefined;

  constructor(cluster: ClusterView, options: SchedulerOptions) {
    this.#cluster = cluster;
    this.#options = options;
  }

  /**
   * Finds a node for this pod's replacement once the pod has left its node, or for the pod itself if it is unscheduled.
   */
  find(pod: Pod): Node | undefined {
    return this.#placer.find(pod);
  }

  /**
   * Finds a node as `find` does, and reserves room on it: later calls count the pod there, and no longer on its old
   * node. Each further call with the same pod reserves room for one more replica like it.
   */
  reserve(pod: Pod): Node | undefined {
    return this.#placer.reserve(pod);
  }

  /** Says why the pod fits nowhere, such as "2 nodes lack cpu, 1 node is outside the zone of volume pv-3". */
  explain(pod: Pod): string {
    return this.#placer.explain(pod);
  }

  get #placer(): Placer {
    if (this.#cachedPlacer) return this.#cachedPlacer;
    const {
      candidates,
      absent = new Set<string>(),
      isEvicted = () => false,
      isDiscarded = () => false,
    } = this.#options;
    this.#cachedPlacer = new Placer(this.#cluster, new SchedulerNodes(this.#cluster, candidates, absent), {
      isEvicted,
      isDiscarded,
    });
    return this.#cachedPlacer;
  }
}

/** A profile is computed once for all pods with the same constraints, namespace, labels and volumes. */
interface PodProfile {
  readonly constraints: SchedulingConstraints;
  readonly volumes: readonly Volume[];
  readonly search: NodeSearch;
  readonly rules: readonly RuleReader[];
  explanations?: Map<string, string>;
}

/** The node that a pod is on now, and the domain counts that include the pod. */
interface CurrentPlacement {
  readonly pod: Pod;
  readonly node: Node;
  /** This is set if the node is a candidate. */
  readonly candidate: CandidateNode | undefined;
  readonly domainCounts: readonly DomainCounts[];
}

/** During an attempt the pod is taken off its node, so that it does not compete with its own replacement. */
interface SchedulingAttempt {
  readonly profile: PodProfile;
  readonly current: CurrentPlacement | undefined;
  readonly rules: readonly TopologyRule[];
}

interface PlacerOptions {
  readonly isEvicted: (pod: Pod) => boolean;
  readonly isDiscarded: (volume: Volume) => boolean;
}

/** Combines the node filters, resources and topology rules, and caches its work between calls. */
class Placer {
  readonly #cluster: ClusterView;
  readonly #nodes: SchedulerNodes;
  readonly #resources: NodeResources;
  readonly #podCounts: PodCounts;
  readonly #ruleBuilder: TopologyRuleBuilder;
  readonly #isDiscarded: PlacerOptions["isDiscarded"];
  readonly #profiles = new Map<SchedulingConstraints, Map<string, PodProfile>>();
  readonly #searches = new Map<string, NodeSearch>();
  #reservations = 0;
  /** How many reserved pods have left a candidate node. Nothing else frees resources or ports. */
  #releases = 0;

  constructor(cluster: ClusterView, nodes: SchedulerNodes, { isEvicted, isDiscarded }: PlacerOptions) {
    this.#isDiscarded = isDiscarded;
    this.#cluster = cluster;
    this.#nodes = nodes;
    this.#resources = new NodeResources(cluster, nodes.candidates);
    this.#podCounts = new PodCounts(cluster, nodes, isEvicted);
    this.#ruleBuilder = new TopologyRuleBuilder(nodes, this.#podCounts);
  }

  find(pod: Pod): Node | undefined {
    const attempt = this.#beginAttempt(pod);
    const choice = this.#choose(attempt);
    this.#undoAttempt(attempt);
    return choice?.candidate.node;
  }

  reserve(pod: Pod): Node | undefined {
    const attempt = this.#beginAttempt(pod);
    const choice = this.#choose(attempt);
    if (!choice) {
      this.#undoAttempt(attempt);
      return undefined;
    }
    if (attempt.current) this.#removeFromNode(attempt.current);
    attempt.profile.search.rotate(choice);
    this.#resources.take(pod.constraints, choice.candidate);
    this.#podCounts.assume(pod, choice.candidate.node);
    this.#reservations++;
    return choice.candidate.node;
  }

  explain(pod: Pod): string {
    const attempt = this.#beginAttempt(pod);
    const { constraints, volumes } = attempt.profile;
    const explanations = (attempt.profile.explanations ??= new Map<string, string>());
    const explanation = getOrCompute(explanations, `${this.#reservations} ${this.#failureCacheKey(attempt)}`, () =>
      describeUnschedulable(this.#nodes.candidates, { constraints, volumes, rules: attempt.rules }, this.#resources),
    );
    this.#undoAttempt(attempt);
    return explanation;
  }

  #beginAttempt(pod: Pod): SchedulingAttempt {
    // The profile is made first, because it creates the domain counts that the pod is then subtracted from.
    const profile = this.#profileOf(pod);
    const current = this.#currentPlacementOf(pod);
    if (current?.candidate) this.#resources.release(current.pod.constraints, current.candidate);
    if (current) for (const counts of current.domainCounts) counts.add(current.node, -1);
    const rules = [
      ...profile.rules.map((read) => read()),
      ...this.#podCounts.existingAntiAffinityCounts(pod).map(existingAntiAffinityRule),
    ];
    return { profile, current, rules };
  }

  #undoAttempt({ current }: SchedulingAttempt): void {
    if (current?.candidate) this.#resources.take(current.pod.constraints, current.candidate);
    if (current) for (const counts of current.domainCounts) counts.add(current.node, 1);
  }

  #removeFromNode({ pod, candidate, domainCounts }: CurrentPlacement): void {
    this.#podCounts.remove(pod);
    for (const counts of domainCounts) counts.bumpVersion();
    if (candidate) this.#releases++;
  }

  #currentPlacementOf({ uid }: Pod): CurrentPlacement | undefined {
    const pod = this.#cluster.pods.get(uid);
    const node = pod && this.#podCounts.hostOf(pod);
    return (
      node && {
        pod,
        node,
        candidate: this.#nodes.candidateOf(node),
        domainCounts: this.#podCounts.countsIncluding(pod),
      }
    );
  }

  #choose(attempt: SchedulingAttempt): SearchResult | undefined {
    const { profile, current, rules } = attempt;
    const { constraints, volumes, search } = profile;
    const { failedSearches } = search;
    const requests = this.#resources.requestsOf(constraints);
    const accepts = (candidate: CandidateNode): boolean =>
      !this.#resources.takenPort(constraints, candidate) && rules.every((rule) => satisfiesRule(rule, candidate.node));
    if (failedSearches.isEmpty || !failedSearches.get(this.#failureCacheKey(attempt)).has(constraints)) {
      const choice = search.choose(
        { requests, accepts, score: this.#resources.scorerFor(constraints) },
        this.#releases,
      );
      if (choice) return choice;
    }
    // A cached failure ignores the room that this pod frees by leaving, so its own node is checked separately.
    const ownNode = current?.candidate;
    if (
      ownNode &&
      fitsRequests(requests, ownNode) &&
      passesNodeFilters(constraints, volumes, ownNode.node) &&
      accepts(ownNode)
    )
      return { candidate: ownNode, visited: 0 };
    failedSearches.add(this.#failureCacheKey(attempt), constraints);
    return undefined;
  }

  /**
   * The key stays the same for as long as a failed search would fail again. Pods that leave different nodes share a
   * key, unless one of them leaves a topology domain that contains a candidate node.
   */
  #failureCacheKey({ current, rules }: SchedulingAttempt): string {
    let cacheKey = `${this.#releases} ${current?.candidate ? current.pod.uid : ""}`;
    for (const { counts, min, max } of rules) {
      const { key } = counts.topology;
      const left = current?.node.labels[key];
      const affectsCandidates = left !== undefined && this.#nodes.candidatesWith(key, left).length > 0;
      cacheKey += ` ${counts.version}:${min}:${max}:${affectsCandidates ? `${left}=${counts.in(left)}` : ""}`;
    }
    return cacheKey;
  }

  #profileOf(pod: Pod): PodProfile {
    const { constraints } = pod;
    const volumes = this.#cluster.volumesOf(pod).filter((volume) => volume.nodeAffinity && !this.#isDiscarded(volume));
    const key = `${pod.namespace} ${volumes.map(({ name }) => name).join()} ${JSON.stringify(pod.labels)}`;
    const profiles = getOrCompute(this.#profiles, constraints, () => new Map<string, PodProfile>());
    return getOrCompute(profiles, key, () => {
      this.#podCounts.countTermsAgainst(pod);
      const search = getOrCompute(
        this.#searches,
        nodeFilterKey(constraints, volumes, this.#nodes),
        () => new NodeSearch(filterNodes(constraints, volumes, this.#nodes)),
      );
      return { constraints, volumes, search, rules: this.#ruleBuilder.rulesOf(pod) };
    });
  }
}
