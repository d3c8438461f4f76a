import type { Pod, PodTerm } from "../cluster.ts";
import { QueryIndex, queryMatches } from "./label-index.ts";

/** A required anti-affinity term, and the scheduled pods that have it in their spec. */
export interface IndexedAntiAffinityTerm extends PodTerm {
  readonly id: string;
  readonly pods: ReadonlySet<Pod>;
  /** How many of those pods the term itself does not match. */
  readonly unmatchedOwners: number;
}

interface MutableIndexedTerm extends IndexedAntiAffinityTerm {
  readonly pods: Set<Pod>;
  unmatchedOwners: number;
}

const ids = new WeakMap<PodTerm, string>();

/** Equal terms have the same id. */
export function termId(term: PodTerm): string {
  let id = ids.get(term);
  if (id === undefined) ids.set(term, (id = JSON.stringify([term.namespaces, term.selector, term.topologyKey])));
  return id;
}

/** Keeps each term once, so that a lookup costs the same however many replicas have it. */
export class AntiAffinityIndex {
  readonly #byId = new Map<string, MutableIndexedTerm>();
  readonly #byTarget = new QueryIndex<IndexedAntiAffinityTerm>();

  toggle(pod: Pod, present: boolean): void {
    for (const term of pod.constraints.antiAffinity) {
      const id = termId(term);
      const indexed = this.#byId.get(id) ?? this.#add({ ...term, id, pods: new Set(), unmatchedOwners: 0 });
      if (indexed.pods.has(pod) !== present) {
        if (present) indexed.pods.add(pod);
        else indexed.pods.delete(pod);
        if (!queryMatches(term, pod)) indexed.unmatchedOwners += present ? 1 : -1;
      }
      if (indexed.pods.size === 0) this.#drop(indexed);
    }
  }

  against(pod: Pod): IndexedAntiAffinityTerm[] {
    return this.#byTarget.selecting(pod);
  }

  #add(indexed: MutableIndexedTerm): MutableIndexedTerm {
    this.#byId.set(indexed.id, indexed);
    this.#byTarget.toggle(indexed, true);
    return indexed;
  }

  #drop(indexed: IndexedAntiAffinityTerm): void {
    this.#byId.delete(indexed.id);
    this.#byTarget.toggle(indexed, false);
  }
}
