/** Turns a seed into rounds. With the same seed, a shorter run has the first rounds of a longer one. */
import { draw, shuffled } from "./draw.ts";
import type { Fault } from "./faults/fault.ts";
import { type Image, type RoundSettings, type Point, POINTS } from "./round-settings.ts";
import type { Setup } from "./setups/setup.ts";

export interface Strike {
  readonly fault: Fault;
  readonly point: Point;
}

export interface Plan extends RoundSettings {
  readonly setup: Setup;
  /** One or two, in the order of their points. */
  readonly strikes: readonly Strike[];
}

/** This many rounds in a row share a cluster, and one of them has a broken image. */
const ROUNDS_IN_BLOCK = 5;

const NEVER_REACHED: Record<Image, readonly Point[]> = {
  good: ["rollback"],
  crashing: ["drain"],
  "never-ready": ["canary", "drain"],
};

/** Picks what has come up least, so that all faults, set-ups and points meet each other before any pair repeats. */
class Tally {
  readonly #uses = new Map<string, number>();

  pick<T>(items: readonly T[], keysOf: (item: T) => string[], weightOf: (item: T) => number = () => 1): T | undefined {
    const usesOf = (item: T): number[] => keysOf(item).map((key) => this.#uses.get(key) ?? 0);
    const scoreOf = (item: T): number => usesOf(item).reduce((score, uses) => 1000 * score + uses, 0);
    const [pick] = items.toSorted((a, b) => scoreOf(a) - scoreOf(b));
    if (pick !== undefined)
      for (const key of keysOf(pick)) this.#uses.set(key, (this.#uses.get(key) ?? 0) + weightOf(pick));
    return pick;
  }
}

function pointsOf(fault: Fault, { setup, image }: Omit<Plan, "strikes">): Point[] {
  if (setup.spared?.includes(fault.name) || (fault.needsDrain && image === "never-ready")) return [];
  const unreached = [...NEVER_REACHED[image], ...(setup.neverReached ?? [])];
  return (fault.points ?? POINTS).filter((point) => !unreached.includes(point));
}

function strikesOf(faults: readonly Fault[], plan: Omit<Plan, "strikes">, tally: Tally): Strike[] {
  const strikes: Strike[] = [];
  for (let count = draw(plan.seed, "faults") < 0.5 ? 1 : 2; count > 0; count--) {
    const [other] = strikes;
    const freePoints = (fault: Fault): Point[] => pointsOf(fault, plan).filter((point) => point !== other?.point);
    const possible = faults.filter((each) => each !== other?.fault && freePoints(each).length > 0);
    const keysOf = ({ name }: Fault): string[] => [`${name} on ${plan.setup.name}`, name];
    const fault = tally.pick(shuffled(possible, plan.seed, "fault", count), keysOf, ({ slow }) => (slow ? 2 : 1));
    if (!fault) break;
    const point = tally.pick(shuffled(freePoints(fault), plan.seed, "point", count), (at) => [
      `${fault.name} at ${at}`,
    ]);
    if (point) strikes.push({ fault, point });
  }
  return strikes.sort((a, b) => POINTS.indexOf(a.point) - POINTS.indexOf(b.point));
}

function settingsOf(setup: Setup, round: number, seed: number): Omit<Plan, "strikes"> {
  const block = Math.floor((round - 1) / ROUNDS_IN_BLOCK);
  const isBroken = (round - 1) % ROUNDS_IN_BLOCK === Math.floor(ROUNDS_IN_BLOCK * draw(seed, "broken", block));
  const brokenImage = draw(seed, "image", round) < 1 / 3 ? "never-ready" : "crashing";
  const [pace = "allAtOnce"] = shuffled(["allAtOnce", "allAtOnce", "oneByOne", "auto"] as const, seed, "pace", round);
  const hasChanges = draw(seed, "changes", round) < 0.5;
  return {
    setup,
    round,
    image: isBroken ? brokenImage : "good",
    pace: setup.pace ?? pace,
    hasChanges,
    seed: `${seed}/${round}`,
  };
}

export interface ScheduleOptions {
  readonly faults: readonly Fault[];
  readonly setups: readonly Setup[];
  readonly rounds: number;
  readonly seed: number;
}

/** A round is left out if none of the faults can strike in it. */
export function schedule({ faults, setups, rounds, seed }: ScheduleOptions): Plan[] {
  const tally = new Tally();
  return Array.from({ length: rounds }, (_, at) => at).flatMap((at) => {
    const setup = setups[Math.floor(at / ROUNDS_IN_BLOCK) % setups.length];
    if (!setup) return [];
    const settings = settingsOf(setup, at + 1, seed);
    const strikes = strikesOf(faults, settings, tally);
    return strikes.length > 0 ? { ...settings, strikes } : [];
  });
}
