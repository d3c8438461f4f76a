import type { ClusterView } from "../model/index/cluster-index.ts";
import type { SchedulingConstraints, Node, Pod, Resources, Volume } from "../model/cluster.ts";
import { isTerminating } from "../model/pods.ts";
import { AttachLimits, type CsiVolume, csiVolumesOf } from "./attach-limits.ts";
import { FinalRuleBuilder } from "./final-rules.ts";
import { nodeFilterKey, passesNodeFilters, filterNodes } from "./node-filters.ts";
import { PodCounts } from "./pod-counts.ts";
import { type Preemption, Preemptor } from "./preemption.ts";
import type { SchedulerNodes, CandidateNode } from "./node-list.ts";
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

/** A profile is computed once for all pods with the same constraints, namespace, labels and volumes. */
interface PodProfile {
  readonly constraints: SchedulingConstraints;
  readonly volumes: readonly Volume[];
  readonly search: NodeSearch;
  readonly rules: readonly RuleReader[];
  finalRules?: readonly RuleReader[];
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
  readonly pod: Pod;
  readonly csiVolumes: readonly CsiVolume[];
  readonly profile: PodProfile;
  readonly current: CurrentPlacement | undefined;
  readonly rules: readonly TopologyRule[];
}

export interface PlacerOptions {
  /**
   * Tells whether a pod has been evicted, which the index may not show yet. Such a pod will soon be gone, so it counts
   * for no affinity, anti-affinity or spread. On a candidate node it still holds resources and ports.
   */
  readonly isEvicted?: (pod: Pod) => boolean;
  /** Tells whether a volume's claim will be replaced, in which case the volume ties its pod to no node. */
  readonly isDiscarded?: (volume: Volume) => boolean;
  /** A pod of higher priority that fits nowhere else may take the room of these pods. */
  readonly preemptible?: ReadonlySet<Pod>;
  /**
   * Returns the nodes that the cluster will have after the rollout, if the caller can bind this pod itself. Its spread
   * and affinity are then judged by those nodes, should the scheduler find no place for it.
   */
  readonly finalNodesFor?: (pod: Pod) => readonly Node[] | undefined;
}

export interface Placement {
  readonly node: Node;
  /** These pods have to make room first. The scheduler sees to that, unless the pod's `preemptionPolicy` is Never. */
  readonly victims: readonly Pod[];
  /** The scheduler will not choose this node while the old nodes exist. */
  readonly needsBinding: boolean;
}

/** What one node has to offer to the pods of one kind. */
export interface NodeRoom {
  readonly node: Node;
  /** How many of them fit. */
  readonly places: number;
  /** What they would leave of each resource that they request. */
  readonly remainder: Resources;
}

/** Combines the node filters, resources and topology rules, and caches its work between calls. */
export class Placer {
  readonly #cluster: ClusterView;
  readonly #nodes: SchedulerNodes;
  readonly #resources: NodeResources;
  readonly #podCounts: PodCounts;
  readonly #ruleBuilder: TopologyRuleBuilder;
  readonly #attachLimits: AttachLimits;
  readonly #preemptor: Preemptor | undefined;
  readonly #options: PlacerOptions;
  readonly #profiles = new Map<SchedulingConstraints, Map<string, PodProfile>>();
  readonly #searches = new Map<string, NodeSearch>();
  #finalRuleBuilder: FinalRuleBuilder | undefined;
  #reservations = 0;
  /** How often a reservation has freed resources or ports, by a pod that left a candidate node or was preempted. */
  #releases = 0;

  constructor(cluster: ClusterView, nodes: SchedulerNodes, options: PlacerOptions) {
    const { isEvicted = () => false, preemptible } = options;
    this.#options = options;
    this.#cluster = cluster;
    this.#nodes = nodes;
    this.#resources = new NodeResources(nodes);
    this.#attachLimits = new AttachLimits(cluster);
    this.#podCounts = new PodCounts(cluster, nodes, isEvicted);
    this.#ruleBuilder = new TopologyRuleBuilder(nodes, this.#podCounts);
    const isGoing = (pod: Pod): boolean => isTerminating(pod) || isEvicted(pod);
    if (preemptible?.size) this.#preemptor = new Preemptor({ nodes, resources: this.#resources, preemptible, isGoing });
  }

  /** Tries the scheduler's own ways first, since it acts on a Pending pod before the rollout could. */
  place(pod: Pod, { reserves }: { reserves: boolean }): Placement | undefined {
    const profile = this.#profileOf(pod);
    const attempt = this.#beginAttempt(pod, profile, profile.rules);
    const choice = this.#choose(attempt) ?? this.#chooseByPreemption(attempt);
    this.#endAttempt(attempt, reserves ? choice : undefined);
    if (choice)
      return { node: choice.candidate.node, victims: "victims" in choice ? choice.victims : [], needsBinding: false };
    const finalRules = this.#finalRulesOf(pod, profile);
    if (!finalRules) return undefined;
    const finalAttempt = this.#beginAttempt(pod, profile, finalRules);
    const finalChoice = this.#choose(finalAttempt);
    this.#endAttempt(finalAttempt, reserves ? finalChoice : undefined);
    return finalChoice && { node: finalChoice.candidate.node, victims: [], needsBinding: true };
  }

  roomsFor(pod: Pod, enough: number): NodeRoom[] {
    const profile = this.#profileOf(pod);
    const attempt = this.#beginAttempt(pod, profile, profile.rules);
    const { constraints } = pod;
    const requests = this.#resources.requestsOf(constraints);
    const most =
      constraints.antiAffinity.length + constraints.hostPorts.length > 0
        ? 1
        : Math.min(enough, Number.MAX_SAFE_INTEGER);
    const rooms: NodeRoom[] = [];
    let found = 0;
    for (const candidate of profile.search.candidates) {
      if (found >= enough) break;
      if (!fitsRequests(requests, candidate) || !this.#accepts(attempt, candidate)) continue;
      const amounts = requests.map(({ resource, amount, free }) => ({
        resource,
        amount,
        free: free[candidate.index] ?? 0,
      }));
      const places = Math.min(most, ...amounts.map(({ amount, free }) => Math.floor(free / amount)));
      const left = amounts.map(({ resource, amount, free }) => [resource, free - places * amount] as const);
      rooms.push({ node: candidate.node, places, remainder: Object.fromEntries(left) });
      found += places;
    }
    this.#undoAttempt(attempt);
    return rooms;
  }

  explain(pod: Pod): string {
    const profile = this.#profileOf(pod);
    const attempt = this.#beginAttempt(pod, profile, profile.rules);
    const { constraints, volumes } = profile;
    const { rules, csiVolumes } = attempt;
    const exceededDriver = (candidate: CandidateNode): string | undefined =>
      this.#attachLimits.exceededDriver(csiVolumes, candidate);
    const explanations = (profile.explanations ??= new Map<string, string>());
    const explanation = getOrCompute(explanations, `${this.#reservations} ${this.#failureCacheKey(attempt)}`, () =>
      describeUnschedulable(this.#nodes.candidates, { constraints, volumes, rules, exceededDriver }, this.#resources),
    );
    this.#undoAttempt(attempt);
    return explanation;
  }

  #finalRulesOf(pod: Pod, profile: PodProfile): readonly RuleReader[] | undefined {
    const { spread, affinity } = pod.constraints;
    const finalNodes = spread.length + affinity.length > 0 ? this.#options.finalNodesFor?.(pod) : undefined;
    if (!finalNodes) return undefined;
    this.#finalRuleBuilder ??= new FinalRuleBuilder(this.#cluster, finalNodes, this.#podCounts);
    return (profile.finalRules ??= this.#finalRuleBuilder.rulesOf(pod));
  }

  /** The readers must exist by now, because they create the domain counts that the pod is subtracted from. */
  #beginAttempt(pod: Pod, profile: PodProfile, readers: readonly RuleReader[]): SchedulingAttempt {
    const current = this.#currentPlacementOf(pod);
    if (current?.candidate) this.#resources.release(current.pod.constraints, current.candidate);
    if (current) for (const counts of current.domainCounts) counts.add(current.node, -1);
    const rules = [
      ...readers.map((read) => read()),
      ...this.#podCounts.existingAntiAffinityCounts(pod).map(existingAntiAffinityRule),
    ];
    return { pod, profile, current, rules, csiVolumes: csiVolumesOf(this.#cluster, pod) };
  }

  /** Reserves the chosen node, or else puts the pod back where it was. */
  #endAttempt(attempt: SchedulingAttempt, choice: SearchResult | Preemption | undefined): void {
    if (!choice) return this.#undoAttempt(attempt);
    const { pod, profile, current, csiVolumes } = attempt;
    const { candidate } = choice;
    if (current) this.#removeFromNode(current);
    if ("victims" in choice) {
      this.#preemptor?.preempt(choice);
      this.#releases++;
    } else {
      profile.search.rotate(choice);
    }
    this.#resources.take(pod.constraints, candidate);
    this.#attachLimits.take(csiVolumes, candidate);
    this.#podCounts.assume(pod, candidate.node);
    this.#preemptor?.assume(pod, candidate);
    this.#reservations++;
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
    const { profile, current } = attempt;
    const { constraints, volumes, search } = profile;
    const { failedSearches } = search;
    const requests = this.#resources.requestsOf(constraints);
    const accepts = (candidate: CandidateNode): boolean => this.#accepts(attempt, candidate);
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

  #chooseByPreemption(attempt: SchedulingAttempt): Preemption | undefined {
    if (!this.#preemptor) return undefined;
    const { constraints, volumes, search } = attempt.profile;
    const cacheKey = `preemption ${this.#failureCacheKey(attempt)}`;
    if (search.failedSearches.get(cacheKey).has(constraints)) return undefined;
    const preemption = this.#preemptor.choose(
      constraints,
      (candidate) =>
        passesNodeFilters(constraints, volumes, candidate.node) && this.#passesRulesAndLimits(attempt, candidate),
    );
    if (!preemption) search.failedSearches.add(cacheKey, constraints);
    return preemption;
  }

  #accepts(attempt: SchedulingAttempt, candidate: CandidateNode): boolean {
    return (
      !this.#resources.takenPort(attempt.pod.constraints, candidate) && this.#passesRulesAndLimits(attempt, candidate)
    );
  }

  #passesRulesAndLimits({ rules, csiVolumes }: SchedulingAttempt, candidate: CandidateNode): boolean {
    return (
      rules.every((rule) => satisfiesRule(rule, candidate.node)) &&
      this.#attachLimits.exceededDriver(csiVolumes, candidate) === undefined
    );
  }

  /**
   * The key stays the same for as long as a failed search would fail again. Pods that leave different nodes share a
   * key, unless one of them leaves a topology domain that contains a candidate node.
   */
  #failureCacheKey({ current, rules, csiVolumes }: SchedulingAttempt): string {
    let cacheKey = `${this.#releases} ${current?.candidate ? current.pod.uid : ""}`;
    // A volume that another pod uses may be attached already, so it cannot stand for others of its driver.
    for (const volume of csiVolumes)
      cacheKey += ` ${this.#cluster.storage.usersOf(volume).size > 1 ? volume.name : volume.driver}`;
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
    const volumes = this.#cluster
      .volumesOf(pod)
      .filter((volume) => volume.nodeAffinity && !this.#options.isDiscarded?.(volume));
    const key = `${pod.namespace} ${volumes.map(({ name }) => name).join()} ${JSON.stringify(pod.labels)}`;
    const profiles = getOrCompute(this.#profiles, constraints, () => new Map<string, PodProfile>());
    return getOrCompute(profiles, key, () => {
      this.#podCounts.countTermsAgainst(pod);
      const filterKey = nodeFilterKey(constraints, volumes, this.#nodes);
      const passing = getOrCompute(this.#nodes.filtered, filterKey, () =>
        filterNodes(constraints, volumes, this.#nodes),
      );
      const search = getOrCompute(this.#searches, filterKey, () => new NodeSearch(passing));
      return { constraints, volumes, search, rules: this.#ruleBuilder.rulesOf(pod) };
    });
  }
}
