import type { ClusterView } from "../model/index/cluster-index.ts";
import { LabelIndex, type PodQuery, QueryIndex } from "../model/index/label-index.ts";
import { termId } from "../model/index/anti-affinity-index.ts";
import type { Labels, Node, Pod, PodTerm } from "../model/cluster.ts";
import { isLive } from "../model/pods.ts";
import type { SchedulerNodes } from "./node-list.ts";
import { getOrCompute } from "../../lib/memo.ts";
import { DomainCounts, type Topology, topologyOf } from "./domain-counts.ts";

interface AssumedPod {
  readonly namespace: string;
  readonly labels: Labels;
  readonly node: Node;
}

/** Counts the pods that have one anti-affinity term in their spec. */
interface TermOwners {
  readonly counts: DomainCounts;
  /** The existing pods are counted only once a pod that the term matches is being scheduled. */
  complete: boolean;
}

/** Domain counts, with the query by which the pods that they concern are found. */
interface IndexedCounts extends PodQuery {
  readonly counts: DomainCounts;
}

const countsFor = (pod: Pod, index: QueryIndex<IndexedCounts>): DomainCounts[] =>
  index.selecting(pod).map(({ counts }) => counts);

/** Counts existing and reserved pods by topology domain. Each count is made on first use and then kept up to date. */
export class PodCounts {
  readonly #cluster: ClusterView;
  readonly #nodes: SchedulerNodes;
  readonly #isEvicted: (pod: Pod) => boolean;
  readonly #removed = new Set<Pod>();
  readonly #assumed = new LabelIndex<AssumedPod>();
  readonly #unindexedAssumed: AssumedPod[] = [];
  readonly #matches = new Map<string, DomainCounts>();
  readonly #matchesByPod = new QueryIndex<IndexedCounts>();
  readonly #termOwners = new Map<string, TermOwners>();
  readonly #termOwnersByTarget = new QueryIndex<IndexedCounts>();
  readonly #daemonSamples = new Map<string, Pod | null>();

  constructor(cluster: ClusterView, nodes: SchedulerNodes, isEvicted: (pod: Pod) => boolean) {
    this.#cluster = cluster;
    this.#nodes = nodes;
    this.#isEvicted = isEvicted;
  }

  /** Returns the node on which an existing pod holds resources and ports. */
  hostOf(pod: Pod): Node | undefined {
    return this.#removed.has(pod) ? undefined : this.#nodes.hostNamed(pod.nodeName);
  }

  /** Counts the pods that a query matches. */
  matching(query: PodQuery, topology: Topology): DomainCounts {
    const { namespaces, selector } = query;
    return getOrCompute(this.#matches, JSON.stringify([namespaces, selector]) + topology.id, () => {
      const counts = new DomainCounts(topology);
      for (const pod of this.#cluster.podsMatching(namespaces, selector)) this.#count(pod, counts);
      for (const { node } of this.#assumedMatching(query)) counts.add(node, 1);
      this.#matchesByPod.toggle({ namespaces, selector, counts }, true);
      return counts;
    });
  }

  /** Counts the existing pods whose anti-affinity matches this pod. Call it before `existingAntiAffinityCounts`. */
  countTermsAgainst(pod: Pod): void {
    for (const existingTerm of this.#cluster.termsAgainst(pod)) {
      // Replicas that avoid each other need no second count, as the pod's own term keeps it away from all of them.
      if (
        existingTerm.unmatchedOwners === 0 &&
        pod.constraints.antiAffinity.some((term) => termId(term) === existingTerm.id)
      )
        continue;
      const owners = this.#ownersOf(existingTerm, existingTerm.id);
      if (owners.complete) continue;
      owners.complete = true;
      for (const owner of existingTerm.pods) this.#count(owner, owners.counts);
    }
  }

  /** For each anti-affinity term that matches this pod, returns the counts of the pods that have the term. */
  existingAntiAffinityCounts(pod: Pod): DomainCounts[] {
    // Sorting keeps an explanation from depending on the order of earlier calls.
    return countsFor(pod, this.#termOwnersByTarget).sort((a, b) => (a.topology.key < b.topology.key ? -1 : 1));
  }

  /** Lists the domain counts that include an existing pod on its current node. */
  countsIncluding(pod: Pod): DomainCounts[] {
    if (!this.#stays(pod)) return [];
    const owned = this.#termsOwnedBy(pod).filter(({ complete }) => complete);
    return [...countsFor(pod, this.#matchesByPod), ...owned.map(({ counts }) => counts)];
  }

  /** Leaves an existing pod out of the domain counts that are made from now on. */
  remove(pod: Pod): void {
    this.#removed.add(pod);
  }

  assume(pod: Pod, node: Node): void {
    this.#unindexedAssumed.push({ namespace: pod.namespace, labels: pod.labels, node });
    const owned = this.#termsOwnedBy(pod).map(({ counts }) => counts);
    for (const counts of [...countsFor(pod, this.#matchesByPod), ...owned]) {
      counts.add(node, 1);
      counts.bumpVersion();
    }
  }

  #stays(pod: Pod): boolean {
    return isLive(pod) && !this.#isEvicted(pod);
  }

  #count(pod: Pod, counts: DomainCounts): void {
    const host = this.hostOf(pod);
    if (host && this.#stays(pod)) counts.add(host, 1);
    // A DaemonSet's pods are alike, so one of them stands in for the pods that the nodes yet to boot will run.
    if (pod.owner?.kind === "DaemonSet" && pod === this.#sampleOf(pod.owner.id)) {
      for (const node of this.#nodes.bootingWith(pod.owner.id)) counts.add(node, 1);
    }
  }

  #sampleOf(daemonSetId: string): Pod | null {
    return getOrCompute(this.#daemonSamples, daemonSetId, () => {
      const pods = this.#cluster.replicas.get(daemonSetId)?.pods;
      return pods?.values().find(({ nodeName }) => nodeName !== undefined) ?? null;
    });
  }

  /** A pod may state a term twice, and still counts once. */
  #termsOwnedBy({ constraints }: Pod): TermOwners[] {
    const owned = constraints.antiAffinity.map((term) => this.#ownersOf(term, termId(term)));
    return owned.length > 1 ? [...new Set(owned)] : owned;
  }

  #ownersOf({ namespaces, selector, topologyKey }: PodTerm, id: string): TermOwners {
    return getOrCompute(this.#termOwners, id, () => {
      const counts = new DomainCounts(topologyOf(topologyKey));
      this.#termOwnersByTarget.toggle({ namespaces, selector, counts }, true);
      return { counts, complete: false };
    });
  }

  #assumedMatching({ namespaces, selector }: PodQuery): AssumedPod[] {
    for (const assumed of this.#unindexedAssumed.splice(0)) this.#assumed.toggle(assumed, true);
    return this.#assumed.matching(namespaces, selector);
  }
}
