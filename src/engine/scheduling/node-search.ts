import { Multimap } from "../../lib/multimap.ts";
import type { Needs } from "../model/cluster.ts";
import { type Ceiling, ceilingOf, exceeds } from "./capacity-bound.ts";
import type { Site } from "./node-list.ts";
import { type Demand, hasRoom } from "./node-resources.ts";

/** How many sites with room a search compares. */
const SAMPLE_SIZE = 50;

/** Where sites with room are rare, a search that has a place stops after this many looks. */
const PATIENCE = 200;

export interface Search {
  readonly demands: readonly Demand[];
  readonly accepts: (site: Site) => boolean;
  readonly score: (site: Site) => number;
}

export interface Choice {
  readonly site: Site;
  /** How many sites the search looked at. */
  readonly looks: number;
}

const resourcesOf = (demands: readonly Demand[]): string => demands.map(({ resource }) => resource).join();

/** The sites that admit some kind of pod, searched in rotation as the scheduler searches its nodes. */
export class Shortlist {
  /** The needs for which a search failed, by the outlook at the time. */
  readonly deadEnds = new Multimap<Needs>();
  readonly #sites: readonly Site[];
  readonly #ceilings = new Map<string, Ceiling>();
  #ceilingsAsOf = 0;
  #start = 0;

  constructor(sites: readonly Site[]) {
    this.#sites = sites;
  }

  /** `gains` counts the times that any site gained room: a ceiling holds only while room shrinks. */
  choose(search: Search, gains: number): Choice | undefined {
    if (gains !== this.#ceilingsAsOf) this.#ceilings.clear();
    this.#ceilingsAsOf = gains;
    const { demands } = search;
    const ceiling = this.#ceilings.size > 0 ? this.#ceilings.get(resourcesOf(demands)) : undefined;
    if (ceiling && exceeds(demands, ceiling)) return undefined;
    const choice = this.#sample(search);
    if (!choice && !this.#sites.some((site) => hasRoom(demands, site))) {
      this.#ceilings.set(resourcesOf(demands), ceilingOf(this.#sites, demands));
    }
    return choice;
  }

  /** Has the next search start where this one ended. */
  rotate({ looks }: Choice): void {
    if (looks > 0) this.#start = (this.#start + looks) % this.#sites.length;
  }

  #sample({ demands, accepts, score }: Search): Choice | undefined {
    const sites = this.#sites;
    let best: Site | undefined;
    let bestScore = -Infinity;
    let compared = 0;
    let looks = 0;
    for (; looks < sites.length && (!best || (compared < SAMPLE_SIZE && looks < PATIENCE)); looks++) {
      const site = sites[(this.#start + looks) % sites.length];
      if (!site || !hasRoom(demands, site)) continue;
      compared++;
      const siteScore = score(site);
      if (siteScore <= bestScore || !accepts(site)) continue;
      best = site;
      bestScore = siteScore;
    }
    return best && { site: best, looks };
  }
}
