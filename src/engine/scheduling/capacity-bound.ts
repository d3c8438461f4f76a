import type { Site } from "./node-list.ts";
import type { Demand } from "./node-resources.ts";

/** Amounts of resources, in the order of some list of demands. */
type Amounts = readonly number[];

/** The free room of the sites that no other site beats in every resource. What exceeds them all fits nowhere. */
export type Ceiling = readonly Amounts[];

/** Beyond this, peaks are merged, which only makes the ceiling too high. */
const MAX_PEAKS = 64;

const covers = (room: Amounts, wanted: Amounts): boolean => wanted.every((amount, at) => amount <= (room[at] ?? 0));

export function ceilingOf(sites: readonly Site[], demands: readonly Demand[]): Ceiling {
  let peaks: Amounts[] = [];
  for (const site of sites) {
    const room = demands.map(({ free }) => free[site.index] ?? 0);
    if (peaks.some((peak) => covers(peak, room))) continue;
    peaks = peaks.filter((peak) => !covers(room, peak));
    const merged = peaks.length < MAX_PEAKS ? undefined : peaks.pop();
    peaks.push(merged ? room.map((amount, at) => Math.max(amount, merged[at] ?? 0)) : room);
  }
  return peaks;
}

export function exceeds(demands: readonly Demand[], ceiling: Ceiling): boolean {
  const wanted = demands.map(({ amount }) => amount);
  return !ceiling.some((peak) => covers(peak, wanted));
}
