/** Turns a seed into rounds. With the same seed, a shorter run has the first rounds of a longer one. */
import { createHash } from "node:crypto";
import type { Fault } from "./faults/fault.ts";
import { type Point, POINTS } from "./points.ts";
import type { Image, RoundSettings } from "./round-settings.ts";

export interface Plan extends RoundSettings {
  readonly fault: Fault;
}

const BROKEN_ONE_IN = 5;

const NEVER_REACHED: Record<Image, readonly Point[]> = {
  good: ["rollback"],
  crashing: ["drain"],
  "never-ready": ["canary", "drain"],
};

/** A number from 0 up to 1 that depends on the labels alone. */
export const draw = (...labels: (string | number)[]): number =>
  createHash("sha256").update(labels.join("/")).digest().readUInt32BE() / 2 ** 32;

const shuffled = <T>(items: readonly T[], ...labels: (string | number)[]): T[] =>
  items
    .map((item, index) => ({ item, rank: draw(...labels, index) }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item);

/** Each cycle is a shuffle of all faults, so each comes once before any repeats. Slow ones are in every other cycle. */
function* deal(faults: readonly Fault[], seed: number): Generator<Fault> {
  for (let deck = 0; ; deck++) {
    yield* shuffled(faults, seed, "deck", deck).filter(({ slow }) => !slow || deck % 2 === 0);
  }
}

/** The first of the items that has been picked least often under this topic, which is then counted. */
function leastUsed<T>(uses: Map<string, number>, items: readonly T[], keyOf: (item: T) => string): T {
  const usesOf = (item: T): number => uses.get(keyOf(item)) ?? 0;
  const pick = items.reduce((best, item) => (usesOf(item) < usesOf(best) ? item : best));
  uses.set(keyOf(pick), usesOf(pick) + 1);
  return pick;
}

export function schedule(faults: readonly Fault[], rounds: number, seed: number): Plan[] {
  const dealt = deal(faults, seed);
  const uses = new Map<string, number>();
  const plans: Plan[] = [];

  function planOf(fault: Fault, isBroken: boolean): Plan {
    const round = plans.length + 1;
    const pointsOn = (image: Image): Point[] =>
      (fault.points ?? POINTS).filter((point) => !NEVER_REACHED[image].includes(point));
    const neverReady = draw(seed, "image", round) < 1 / 3 && !fault.needsDrain;
    const image = isBroken ? (neverReady ? "never-ready" : "crashing") : "good";
    const point = leastUsed(uses, shuffled(pointsOn(image), seed, "point", round), (at) => `${fault.name} at ${at}`);
    const smallSurge = !isBroken && draw(seed, "surge", round) < 1 / 8;
    return { round, fault, point, image, smallSurge, seed: `${seed}/${round}` };
  }

  while (plans.length < rounds) {
    const block = [...Array(BROKEN_ONE_IN).keys()].map(() => ({ fault: dealt.next().value as Fault }));
    const broken = leastUsed(uses, shuffled(block, seed, "broken", plans.length), ({ fault }) => fault.name);
    for (const entry of block) plans.push(planOf(entry.fault, entry === broken));
  }
  return plans.slice(0, rounds);
}
