import { Multimap } from "../../lib/multimap.ts";
import type { SchedulingConstraints } from "../model/cluster.ts";
import type { CandidateNode } from "./node-list.ts";
import { type ResourceRequest, fitsRequests } from "./node-resources.ts";

/** A search stops once it has compared this many nodes that have room. */
const SAMPLE_SIZE = 50;

/** Where few nodes have room, a search that has found one stops after it has visited this many. */
const MAX_NODES_VISITED = 200;

/** The amount of each resource, in the order of a pod's resource requests. */
type Amounts = readonly number[];

/**
 * The free resources of the nodes that no other node beats in every resource. A pod that exceeds all of them fits
 * nowhere.
 *
 * For example, nodes with (2 CPU, 1 GiB), (1 CPU, 4 GiB) and (1 CPU, 1 GiB) free give the first two as the bound. A pod
 * that requests (2 CPU, 2 GiB) is then rejected without a search.
 */
type CapacityBound = readonly Amounts[];

/** Further maxima are merged into one. That can only raise the bound, so it never rejects a pod that fits. */
const MAX_MAXIMA = 64;

const covers = (room: Amounts, wanted: Amounts): boolean => wanted.every((amount, at) => amount <= (room[at] ?? 0));

function capacityBoundOf(candidates: readonly CandidateNode[], requests: readonly ResourceRequest[]): CapacityBound {
  let maxima: Amounts[] = [];
  for (const candidate of candidates) {
    const room = requests.map(({ free }) => free[candidate.index] ?? 0);
    if (maxima.some((maximum) => covers(maximum, room))) continue;
    maxima = maxima.filter((maximum) => !covers(room, maximum));
    const merged = maxima.length < MAX_MAXIMA ? undefined : maxima.pop();
    maxima.push(merged ? room.map((amount, at) => Math.max(amount, merged[at] ?? 0)) : room);
  }
  return maxima;
}

function exceedsBound(requests: readonly ResourceRequest[], bound: CapacityBound): boolean {
  const wanted = requests.map(({ amount }) => amount);
  return !bound.some((maximum) => covers(maximum, wanted));
}

export interface SearchCriteria {
  readonly requests: readonly ResourceRequest[];
  readonly accepts: (candidate: CandidateNode) => boolean;
  readonly score: (candidate: CandidateNode) => number;
}

export interface SearchResult {
  readonly candidate: CandidateNode;
  /** How many nodes the search visited. */
  readonly visited: number;
}

const resourcesOf = (requests: readonly ResourceRequest[]): string => requests.map(({ resource }) => resource).join();

/** Searches the nodes that pass one pod's node filters. Like kube-scheduler, it goes round them in turn. */
export class NodeSearch {
  /** The constraints for which a search has failed, by `Placer`'s failure cache key. */
  readonly failedSearches = new Multimap<SchedulingConstraints>();
  readonly candidates: readonly CandidateNode[];
  readonly #capacityBounds = new Map<string, CapacityBound>();
  #boundsAsOf = 0;
  #start = 0;

  constructor(candidates: readonly CandidateNode[]) {
    this.candidates = candidates;
  }

  /** `releases` counts how often any node has gained room. A capacity bound is valid only until that happens again. */
  choose(search: SearchCriteria, releases: number): SearchResult | undefined {
    if (releases !== this.#boundsAsOf) this.#capacityBounds.clear();
    this.#boundsAsOf = releases;
    const { requests } = search;
    const bound = this.#capacityBounds.size > 0 ? this.#capacityBounds.get(resourcesOf(requests)) : undefined;
    if (bound && exceedsBound(requests, bound)) return undefined;
    const choice = this.#sample(search);
    if (!choice && !this.candidates.some((candidate) => fitsRequests(requests, candidate))) {
      this.#capacityBounds.set(resourcesOf(requests), capacityBoundOf(this.candidates, requests));
    }
    return choice;
  }

  /** Makes the next search start where this one ended. */
  rotate({ visited }: SearchResult): void {
    if (visited > 0) this.#start = (this.#start + visited) % this.candidates.length;
  }

  #sample({ requests, accepts, score }: SearchCriteria): SearchResult | undefined {
    const candidates = this.candidates;
    let best: CandidateNode | undefined;
    let bestScore = -Infinity;
    let compared = 0;
    let visited = 0;
    for (
      ;
      visited < candidates.length && (!best || (compared < SAMPLE_SIZE && visited < MAX_NODES_VISITED));
      visited++
    ) {
      const candidate = candidates[(this.#start + visited) % candidates.length];
      if (!candidate || !fitsRequests(requests, candidate)) continue;
      compared++;
      const candidateScore = score(candidate);
      if (candidateScore <= bestScore || !accepts(candidate)) continue;
      best = candidate;
      bestScore = candidateScore;
    }
    return best && { candidate: best, visited };
  }
}
