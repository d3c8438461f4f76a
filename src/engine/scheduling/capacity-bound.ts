import type { CandidateNode } from "./node-list.ts";
import type { ResourceRequest } from "./node-resources.ts";

/** The amount of each resource, in the order of a pod's resource requests. */
type Amounts = readonly number[];

/**
 * The free resources of the nodes that no other node beats in every resource. A pod that exceeds all of them fits
 * nowhere.
 *
 * For example, nodes with (2 CPU, 1 GiB), (1 CPU, 4 GiB) and (1 CPU, 1 GiB) free give the first two as the bound. A pod
 * that requests (2 CPU, 2 GiB) is then rejected without a search.
 */
export type CapacityBound = readonly Amounts[];

/** Further maxima are merged into one. That can only raise the bound, so it never rejects a pod that fits. */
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
