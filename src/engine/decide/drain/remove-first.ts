/** Handles pods that fit only once an emptied node is removed, as under a topology spread or with no surge. */
import { workloadIdOf } from "../../model/pods.ts";
import type { PoolContext } from "../pool-context.ts";
import { isIndividuallyRemovable, type ServerWithNode } from "../pool-members.ts";
import type { NodeDrain } from "./eviction-backlog.ts";
import { evict } from "./evictions.ts";
import type { WorkloadHealth } from "./workload-health.ts";
import type { Placements } from "./placements.ts";

export interface RemoveFirstInput {
  readonly pool: PoolContext;
  readonly drains: readonly NodeDrain[];
  readonly emptied: readonly ServerWithNode[];
}

/** Returns true if the emptied nodes keep some pod from being scheduled, so that they must not stay for a soak. */
export function emptiedNodesBlockScheduling(
  { pool, drains, emptied }: RemoveFirstInput,
  placements: Placements,
): boolean {
  if (emptied.length === 0) return false;
  const replaced = placements.schedulerWithout(pool, emptied, true);
  if (placements.unschedulableReplacements.some((pod) => replaced.find(pod))) return true;
  const removed = placements.schedulerWithout(pool, emptied, false);
  // A pod that fits now does not count, because its capacity was merely reserved for another pod.
  return drains.some(({ unschedulable }) => unschedulable.some((pod) => !placements.fits(pod) && removed.find(pod)));
}

/** Empties one node whose last pods can all be spared until it is removed. */
export function emptyOneNodeForRemoval(
  { pool, drains, emptied }: RemoveFirstInput,
  placements: Placements,
  health: WorkloadHealth,
): void {
  if (pool.bounds.removable <= emptied.length) return;
  for (const { server, pods, unschedulable } of drains) {
    if (pods.length === 0 || unschedulable.length < pods.length) continue;
    const workloads = new Set(pods.map(workloadIdOf));
    // An only replica that is tied to its machine has no other way through an update in place.
    const isNeeded = (id: string): boolean => health.healthy(id) < 2 && !(server.outdated && health.desired(id) === 1);
    if (workloads.size < pods.length || workloads.values().some(isNeeded)) continue;
    const { group } = server;
    const isLastOfGroup = emptied.filter((other) => other.group === group).length + 1 === group.members.length;
    if (!isIndividuallyRemovable(server) && !isLastOfGroup) continue;
    const scheduler = placements.schedulerWithout(pool, [...emptied, server], true);
    if (!pods.every((pod) => scheduler.reserve(pod))) continue;
    for (const pod of pods) evict(pool, pod);
    return;
  }
}
