import type { CandidateNode } from "./node-list.ts";
import type { ResourceRequest } from "./node-resources.ts";

/** Amounts of resources, in the order of some list of demands. */
type Amounts = readonly number[];

/** The free room of the sites that no other site beats in every resource. What exceeds them all fits nowhere. */
export type CapacityBound = readonly Amounts[];

/** Beyond this, peaks are merged, which only makes the ceiling too high. */
const MAX_MAXIMA = 64;

const covers = (room: Amounts, wanted: Amounts): boolean => wanted.every((amount, at) => amount <= (room[at] ?? 0));

export function capacityBoundOf(
  candidates: readonly CandidateNode[],
  requests: readonly ResourceRequest[],
): CapacityBound {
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

export function exceedsBound(requests: readonly ResourceRequest[], bound: CapacityBound): boolean {
  const wanted = requests.map(({ amount }) => amount);
  return !bound.some((maximum) => covers(maximum, wanted));
}
