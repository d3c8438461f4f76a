import type { ClusterView } from "../model/index/cluster-index.ts";
import { LabelIndex, type PodQuery, QueryIndex } from "../model/index/label-index.ts";
import { termId } from "../model/index/anti-affinity-index.ts";
import type { Labels, Node, Pod, PodTerm } from "../model/cluster.ts";
import { isLive } from "../model/pods.ts";
import type { Fleet } from "./node-list.ts";
import { remembered } from "../../lib/memo.ts";
import { Tally, type Topology, topologyOf } from "./domain-counts.ts";

interface Arrival {
  readonly namespace: string;
  readonly labels: Labels;
  readonly node: Node;
}

/** The pods that bear one anti-affinity term. */
interface Bearers {
  readonly tally: Tally;
  /** The indexed pods are counted only once the term has met a pod that it matches. */
  complete: boolean;
}

/** A tally, filed under the pods that it concerns. */
interface Filed extends PodQuery {
  readonly tally: Tally;
}

const talliesFor = (pod: Pod, index: QueryIndex<Filed>): Tally[] => index.selecting(pod).map(({ tally }) => tally);

/** Where pods are, or are promised to be. Each count is made when first asked for, then kept up to date. */
export class Census {
  readonly #cluster: ClusterView;
  readonly #fleet: Fleet;
  readonly #isEvicted: (pod: Pod) => boolean;
  readonly #departed = new Set<Pod>();
  readonly #arrivals = new LabelIndex<Arrival>();
  readonly #unindexedArrivals: Arrival[] = [];
  readonly #matches = new Map<string, Tally>();
  readonly #matchesByPod = new QueryIndex<Filed>();
  readonly #bearers = new Map<string, Bearers>();
  readonly #bearersByTarget = new QueryIndex<Filed>();
  readonly #daemonSamples = new Map<string, Pod | null>();

  constructor(cluster: ClusterView, fleet: Fleet, isEvicted: (pod: Pod) => boolean) {
    this.#cluster = cluster;
    this.#fleet = fleet;
    this.#isEvicted = isEvicted;
  }

  /** The node on which an indexed pod holds resources and ports. */
  hostOf(pod: Pod): Node | undefined {
    return this.#departed.has(pod) ? undefined : this.#fleet.hostNamed(pod.nodeName);
  }

  /** Counts the pods that a query matches. */
  matching(query: PodQuery, topology: Topology): Tally {
    const { namespaces, selector } = query;
    return remembered(this.#matches, JSON.stringify([namespaces, selector]) + topology.id, () => {
      const tally = new Tally(topology);
      for (const pod of this.#cluster.podsMatching(namespaces, selector)) this.#count(pod, tally);
      for (const { node } of this.#arrivalsMatching(query)) tally.add(node, 1);
      this.#matchesByPod.toggle({ namespaces, selector, tally }, true);
      return tally;
    });
  }

  /** Counts the indexed pods whose anti-affinity matches this one, for `repelling` to find. */
  meet(pod: Pod): void {
    for (const repulsion of this.#cluster.termsAgainst(pod)) {
      // Among replicas that avoid each other, the pod's own term already keeps it away from every bearer.
      if (repulsion.outsiders === 0 && pod.needs.antiAffinity.some((term) => termId(term) === repulsion.id)) continue;
      const bearers = this.#bearersOf(repulsion, repulsion.id);
      if (bearers.complete) continue;
      bearers.complete = true;
      for (const bearer of repulsion.pods) this.#count(bearer, bearers.tally);
    }
  }

  /** For each anti-affinity term that matches a pod already met, the count of the pods that bear it. */
  repelling(pod: Pod): Tally[] {
    // Sorted, or an explanation would depend on the order of earlier questions.
    return talliesFor(pod, this.#bearersByTarget).sort((a, b) => (a.topology.key < b.topology.key ? -1 : 1));
  }

  /** The tallies that count an indexed pod on its host. */
  counting(pod: Pod): Tally[] {
    if (!this.#stays(pod)) return [];
    const borne = this.#borneBy(pod).filter(({ complete }) => complete);
    return [...talliesFor(pod, this.#matchesByPod), ...borne.map(({ tally }) => tally)];
  }

  /** Keeps an indexed pod out of the tallies that are made from now on. */
  depart(pod: Pod): void {
    this.#departed.add(pod);
  }

  arrive(pod: Pod, node: Node): void {
    this.#unindexedArrivals.push({ namespace: pod.namespace, labels: pod.labels, node });
    const borne = this.#borneBy(pod).map(({ tally }) => tally);
    for (const tally of [...talliesFor(pod, this.#matchesByPod), ...borne]) {
      tally.add(node, 1);
      tally.restamp();
    }
  }

  #stays(pod: Pod): boolean {
    return isLive(pod) && !this.#isEvicted(pod);
  }

  #count(pod: Pod, tally: Tally): void {
    const host = this.hostOf(pod);
    if (host && this.#stays(pod)) tally.add(host, 1);
    // A DaemonSet's pods are alike, so one of them stands for those that nodes yet to boot will run.
    if (pod.owner?.kind === "DaemonSet" && pod === this.#sampleOf(pod.owner.id)) {
      for (const node of this.#fleet.bootingWith(pod.owner.id)) tally.add(node, 1);
    }
  }

  #sampleOf(daemonSetId: string): Pod | null {
    return remembered(this.#daemonSamples, daemonSetId, () => {
      const pods = this.#cluster.replicas.get(daemonSetId)?.pods;
      return pods?.values().find(({ nodeName }) => nodeName !== undefined) ?? null;
    });
  }

  /** A pod may state a term twice, and still counts once. */
  #borneBy({ needs }: Pod): Bearers[] {
    const borne = needs.antiAffinity.map((term) => this.#bearersOf(term, termId(term)));
    return borne.length > 1 ? [...new Set(borne)] : borne;
  }

  #bearersOf({ namespaces, selector, topologyKey }: PodTerm, id: string): Bearers {
    return remembered(this.#bearers, id, () => {
      const tally = new Tally(topologyOf(topologyKey));
      this.#bearersByTarget.toggle({ namespaces, selector, tally }, true);
      return { tally, complete: false };
    });
  }

  #arrivalsMatching({ namespaces, selector }: PodQuery): Arrival[] {
    for (const arrival of this.#unindexedArrivals.splice(0)) this.#arrivals.toggle(arrival, true);
    return this.#arrivals.matching(namespaces, selector);
  }
}
