/** These records stay small however long a run is. */
import { lowestOf, type ReadinessSample, type WaitTotal } from "./timeline.ts";

const MAX_REASONS = 200;

/** Once the list is full its last entry is replaced, so that the list still ends with the current state. */
export function appendBounded<Item>(list: Item[], item: Item, limit: number): void {
  list[Math.min(list.length, limit - 1)] = item;
}

/**
 * Keeps about `count` samples: the first, and the lowest and the last of each slice of time, so that no dip is lost.
 */
export function downsample(samples: readonly ReadinessSample[], count: number): ReadinessSample[] {
  const [first, ...rest] = samples;
  if (!first) return [];
  const sliceMs = ((rest.at(-1) ?? first).at - first.at + 1) / Math.max(1, Math.floor(count / 2));
  const slices = Map.groupBy(rest, ({ at }) => Math.floor((at - first.at) / sliceMs));
  return [first, ...slices.values().flatMap((slice) => new Set([lowestOf(slice), ...slice.slice(-1)]))];
}

/** Adds up the time spent on each reason, and forgets the briefest when there are too many. */
export class WaitTotals {
  #totals = new Map<string, number>();
  #current: { readonly reason: string; readonly since: number } | undefined;

  setReason(reason: string | undefined, at: number): void {
    const ended = this.#current;
    this.#current = reason === undefined ? undefined : { reason, since: at };
    if (!ended) return;
    this.#totals.set(ended.reason, (this.#totals.get(ended.reason) ?? 0) + at - ended.since);
    if (this.#totals.size <= MAX_REASONS) return;
    this.#totals = new Map(this.longest(MAX_REASONS / 2).map((wait) => [wait.reason, wait.ms]));
  }

  /** Adds the wait that is under way to the totals, and lets it go on. */
  countUpTo(at: number): void {
    this.setReason(this.#current?.reason, at);
  }

  longest(count: number): WaitTotal[] {
    const waits = [...this.#totals].map(([reason, ms]) => ({ reason, ms }));
    return waits.sort((a, b) => b.ms - a.ms).slice(0, count);
  }
}
