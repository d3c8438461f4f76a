import type { Pod, PodTerm } from "../cluster.ts";
import { QueryIndex, queryMatches } from "./label-index.ts";

/** A required anti-affinity term, and the pods on nodes that bear it. */
export interface Repulsion extends PodTerm {
  readonly id: string;
  readonly pods: ReadonlySet<Pod>;
  /** How many of them the term itself does not match. */
  readonly outsiders: number;
}

interface MutableRepulsion extends Repulsion {
  readonly pods: Set<Pod>;
  outsiders: number;
}

const ids = new WeakMap<PodTerm, string>();

/** Equal for equal terms. */
export function termId(term: PodTerm): string {
  let id = ids.get(term);
  if (id === undefined) ids.set(term, (id = JSON.stringify([term.namespaces, term.selector, term.topologyKey])));
  return id;
}

/** Keeps each term once, so that a lookup costs the same however many replicas bear it. */
export class Repulsions {
  readonly #byId = new Map<string, MutableRepulsion>();
  readonly #byTarget = new QueryIndex<Repulsion>();

  toggle(pod: Pod, present: boolean): void {
    for (const term of pod.needs.antiAffinity) {
      const id = termId(term);
      const repulsion = this.#byId.get(id) ?? this.#file({ ...term, id, pods: new Set(), outsiders: 0 });
      if (repulsion.pods.has(pod) !== present) {
        if (present) repulsion.pods.add(pod);
        else repulsion.pods.delete(pod);
        if (!queryMatches(term, pod)) repulsion.outsiders += present ? 1 : -1;
      }
      if (repulsion.pods.size === 0) this.#drop(repulsion);
    }
  }

  against(pod: Pod): Repulsion[] {
    return this.#byTarget.selecting(pod);
  }

  #file(repulsion: MutableRepulsion): MutableRepulsion {
    this.#byId.set(repulsion.id, repulsion);
    this.#byTarget.toggle(repulsion, true);
    return repulsion;
  }

  #drop(repulsion: Repulsion): void {
    this.#byId.delete(repulsion.id);
    this.#byTarget.toggle(repulsion, false);
  }
}
