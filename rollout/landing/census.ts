import type { ClusterView } from "../index/cluster-index.ts";
import { LabelIndex, SelectorIndex } from "../index/labels.ts";
import type { Labels, Node, Pod, PodTerm, Selector } from "../model/cluster.ts";
import { isLive } from "../model/pods.ts";
import type { Fleet } from "./fleet.ts";
import { remembered } from "./memo.ts";
import { Tally, type Topology, topologyOf } from "./tally.ts";

export type PodQuery = Pick<PodTerm, "namespaces" | "selector">;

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

const ANY_NAMESPACE = "*";

/** Tallies, found by a pod that their query matches. */
class TallyIndex {
  readonly #entries = new SelectorIndex<{ readonly selector: Selector | undefined; readonly tally: Tally }>();
  readonly #namespaces = new Set<string>();

  add({ namespaces, selector }: PodQuery, tally: Tally): void {
    const entry = { selector, tally };
    for (const namespace of namespaces === "all" ? [ANY_NAMESPACE] : namespaces) {
      this.#namespaces.add(namespace);
      this.#entries.toggle(namespace, entry, true);
    }
  }

  matching(pod: Pod): Tally[] {
    const tallies: Tally[] = [];
    for (const namespace of [pod.namespace, ANY_NAMESPACE]) {
      if (!this.#namespaces.has(namespace)) continue;
      for (const { tally } of this.#entries.selecting(namespace, pod.labels)) tallies.push(tally);
    }
    return tallies;
  }
}

/** Where pods are, or are promised to be. Each count is made when first asked for, then kept up to date. */
export class Census {
  readonly #cluster: ClusterView;
  readonly #fleet: Fleet;
  readonly #isEvicted: (pod: Pod) => boolean;
  readonly #departed = new Set<Pod>();
  readonly #arrivals = new LabelIndex<Arrival>();
  readonly #arrivalNamespaces = new Set<string>();
  readonly #unindexedArrivals: Arrival[] = [];
  readonly #matches = new Map<string, Tally>();
  readonly #matchesByPod = new TallyIndex();
  readonly #bearers = new Map<string, Bearers>();
  readonly #bearersByTerm = new Map<PodTerm, Bearers>();
  readonly #bearersByTarget = new TallyIndex();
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
      this.#matchesByPod.add(query, tally);
      return tally;
    });
  }

  /** Counts the indexed pods whose anti-affinity matches this one, for `repelling` to find. */
  meet(pod: Pod): void {
    const met = new Set<Bearers>();
    for (const { pod: bearer, term } of this.#cluster.repulsionsOf(pod)) {
      const bearers = this.#bearersOf(term);
      if (bearers.complete) continue;
      met.add(bearers);
      this.#count(bearer, bearers.tally);
    }
    for (const bearers of met) bearers.complete = true;
  }

  /** For each anti-affinity term that matches a pod already met, the count of the pods that bear it. */
  repelling(pod: Pod): Tally[] {
    return this.#bearersByTarget.matching(pod);
  }

  /** The tallies that count an indexed pod on its host. */
  counting(pod: Pod): Tally[] {
    if (!this.#stays(pod)) return [];
    const borne = pod.needs.antiAffinity.map((term) => this.#bearersOf(term)).filter(({ complete }) => complete);
    return [...this.#matchesByPod.matching(pod), ...borne.map(({ tally }) => tally)];
  }

  /** Keeps an indexed pod out of the tallies that are made from now on. */
  depart(pod: Pod): void {
    this.#departed.add(pod);
  }

  arrive(pod: Pod, node: Node): void {
    this.#unindexedArrivals.push({ namespace: pod.namespace, labels: pod.labels, node });
    const borne = pod.needs.antiAffinity.map((term) => this.#bearersOf(term).tally);
    for (const tally of [...this.#matchesByPod.matching(pod), ...borne]) {
      tally.add(node, 1);
      tally.version++;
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

  #bearersOf(term: PodTerm): Bearers {
    return remembered(this.#bearersByTerm, term, () =>
      remembered(this.#bearers, JSON.stringify(term), () => {
        const tally = new Tally(topologyOf(term.topologyKey));
        this.#bearersByTarget.add(term, tally);
        return { tally, complete: false };
      }),
    );
  }

  #arrivalsMatching({ namespaces, selector }: PodQuery): Arrival[] {
    for (const arrival of this.#unindexedArrivals.splice(0)) {
      this.#arrivals.toggle(arrival, true);
      this.#arrivalNamespaces.add(arrival.namespace);
    }
    const searched = namespaces === "all" ? this.#arrivalNamespaces : new Set(namespaces);
    return [...searched].flatMap((namespace) => this.#arrivals.matching(namespace, selector));
  }
}
