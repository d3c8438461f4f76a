import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Needs, Node, Pod, Volume } from "../model/cluster.ts";
import { admissionKey, admits, admittingSites } from "./node-filters.ts";
import { Census } from "./pod-counts.ts";
import type { Fleet, Site } from "./node-list.ts";
import { remembered } from "../../lib/memo.ts";
import { describeObstacles } from "./unschedulable-reasons.ts";
import { hasRoom, Room } from "./node-resources.ts";
import { obeys, repulsionRule, type Rule, Rulebook, type RuleReader } from "./topology-rules.ts";
import { type Choice, Shortlist } from "./node-search.ts";
import type { Tally } from "./domain-counts.ts";

/** What is worked out once for all pods with the same needs, namespace, labels and volumes. */
interface Profile {
  readonly needs: Needs;
  readonly volumes: readonly Volume[];
  readonly shortlist: Shortlist;
  readonly rules: readonly RuleReader[];
  explanations?: Map<string, string>;
}

/** Where a pod is now, and what counts it there. */
interface Home {
  readonly pod: Pod;
  readonly node: Node;
  /** Set if that node is open. */
  readonly site: Site | undefined;
  readonly tallies: readonly Tally[];
}

/** A pod that is taken off its node for the length of one question. */
interface Attempt {
  readonly profile: Profile;
  readonly home: Home | undefined;
  readonly rules: readonly Rule[];
}

interface Exceptions {
  readonly isEvicted: (pod: Pod) => boolean;
  readonly isDiscarded: (volume: Volume) => boolean;
}

/** Puts the constraints together, and remembers what it can between questions. */
export class Placer {
  readonly #cluster: ClusterView;
  readonly #fleet: Fleet;
  readonly #room: Room;
  readonly #census: Census;
  readonly #rulebook: Rulebook;
  readonly #isDiscarded: Exceptions["isDiscarded"];
  readonly #profiles = new Map<Needs, Map<string, Profile>>();
  readonly #shortlists = new Map<string, Shortlist>();
  #promises = 0;
  /** How many reserved pods have left an open node. Nothing else frees resources or ports. */
  #gains = 0;

  constructor(cluster: ClusterView, fleet: Fleet, { isEvicted, isDiscarded }: Exceptions) {
    this.#isDiscarded = isDiscarded;
    this.#cluster = cluster;
    this.#fleet = fleet;
    this.#room = new Room(cluster, fleet.sites);
    this.#census = new Census(cluster, fleet, isEvicted);
    this.#rulebook = new Rulebook(fleet, this.#census);
  }

  find(pod: Pod): Node | undefined {
    const attempt = this.#lift(pod);
    const choice = this.#choose(attempt);
    this.#putBack(attempt);
    return choice?.site.node;
  }

  reserve(pod: Pod): Node | undefined {
    const attempt = this.#lift(pod);
    const choice = this.#choose(attempt);
    if (!choice) {
      this.#putBack(attempt);
      return undefined;
    }
    if (attempt.home) this.#depart(attempt.home);
    attempt.profile.shortlist.rotate(choice);
    this.#room.take(pod.needs, choice.site);
    this.#census.arrive(pod, choice.site.node);
    this.#promises++;
    return choice.site.node;
  }

  explain(pod: Pod): string {
    const attempt = this.#lift(pod);
    const { needs, volumes } = attempt.profile;
    const explanations = (attempt.profile.explanations ??= new Map<string, string>());
    const explanation = remembered(explanations, `${this.#promises} ${this.#outlook(attempt)}`, () =>
      describeObstacles(this.#fleet.sites, { needs, volumes, rules: attempt.rules }, this.#room),
    );
    this.#putBack(attempt);
    return explanation;
  }

  #lift(pod: Pod): Attempt {
    // The profile comes first: it makes the tallies that the pod is then taken out of.
    const profile = this.#profileOf(pod);
    const home = this.#homeOf(pod);
    if (home?.site) this.#room.release(home.pod.needs, home.site);
    if (home) for (const tally of home.tallies) tally.add(home.node, -1);
    const rules = [...profile.rules.map((read) => read()), ...this.#census.repelling(pod).map(repulsionRule)];
    return { profile, home, rules };
  }

  #putBack({ home }: Attempt): void {
    if (home?.site) this.#room.take(home.pod.needs, home.site);
    if (home) for (const tally of home.tallies) tally.add(home.node, 1);
  }

  #depart({ pod, site, tallies }: Home): void {
    this.#census.depart(pod);
    for (const tally of tallies) tally.restamp();
    if (site) this.#gains++;
  }

  #homeOf({ uid }: Pod): Home | undefined {
    const pod = this.#cluster.pods.get(uid);
    const node = pod && this.#census.hostOf(pod);
    return node && { pod, node, site: this.#fleet.siteOf(node), tallies: this.#census.counting(pod) };
  }

  #choose(attempt: Attempt): Choice | undefined {
    const { profile, home, rules } = attempt;
    const { needs, volumes, shortlist } = profile;
    const { deadEnds } = shortlist;
    const demands = this.#room.demandsOf(needs);
    const accepts = (site: Site): boolean =>
      !this.#room.takenPort(needs, site) && rules.every((rule) => obeys(rule, site.node));
    if (deadEnds.isEmpty || !deadEnds.get(this.#outlook(attempt)).has(needs)) {
      const choice = shortlist.choose({ demands, accepts, score: this.#room.scorerFor(needs) }, this.#gains);
      if (choice) return choice;
    }
    // What is remembered of failures knows nothing of the room that this very pod leaves behind.
    const site = home?.site;
    if (site && hasRoom(demands, site) && admits(needs, volumes, site.node) && accepts(site)) return { site, looks: 0 };
    deadEnds.add(this.#outlook(attempt), needs);
    return undefined;
  }

  /**
   * Stays the same while a failed search would fail again. Pods that leave different nodes share it, unless an open
   * node is in a domain that one of them leaves.
   */
  #outlook({ home, rules }: Attempt): string {
    let outlook = `${this.#gains} ${home?.site ? home.pod.uid : ""}`;
    for (const { tally, least, most } of rules) {
      const { key } = tally.topology;
      const left = home?.node.labels[key];
      const isFelt = left !== undefined && this.#fleet.sitesWith(key, left).length > 0;
      outlook += ` ${tally.stamp}:${least}:${most}:${isFelt ? `${left}=${tally.in(left)}` : ""}`;
    }
    return outlook;
  }

  #profileOf(pod: Pod): Profile {
    const { needs } = pod;
    const volumes = this.#cluster.volumesOf(pod).filter((volume) => volume.nodeAffinity && !this.#isDiscarded(volume));
    const key = `${pod.namespace} ${volumes.map(({ name }) => name).join()} ${JSON.stringify(pod.labels)}`;
    const profiles = remembered(this.#profiles, needs, () => new Map<string, Profile>());
    return remembered(profiles, key, () => {
      this.#census.meet(pod);
      const shortlist = remembered(
        this.#shortlists,
        admissionKey(needs, volumes, this.#fleet),
        () => new Shortlist(admittingSites(needs, volumes, this.#fleet)),
      );
      return { needs, volumes, shortlist, rules: this.#rulebook.rulesOf(pod) };
    });
  }
}
