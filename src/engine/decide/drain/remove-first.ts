/** Pods that have a place only once an emptied node is removed, as under a topology spread or with no surge. */
import { workloadIdOf } from "../../model/pods.ts";
import type { Pool } from "../pool-context.ts";
import { goesAlone, type NodeServer } from "../pool-members.ts";
import type { Drain } from "./eviction-backlog.ts";
import { evict } from "./evictions.ts";
import type { Health } from "./workload-health.ts";
import type { Places } from "./placements.ts";

export interface Vacancy {
  readonly pool: Pool;
  readonly drains: readonly Drain[];
  readonly emptied: readonly NodeServer[];
}

/** The emptied nodes are in some pod's way, so they must not be held for a soak. */
export function areInTheWay({ pool, drains, emptied }: Vacancy, places: Places): boolean {
  if (emptied.length === 0) return false;
  const replaced = places.without(pool, emptied, true);
  if (places.stranded.some((pod) => replaced.find(pod))) return true;
  const removed = places.without(pool, emptied, false);
  // A place that is free now was only promised to another pod.
  return drains.some(({ homeless }) => homeless.some((pod) => !places.fits(pod) && removed.find(pod)));
}

/** Empties one node whose last pods can all be spared until it is removed. */
export function vacateOne({ pool, drains, emptied }: Vacancy, places: Places, health: Health): void {
  if (pool.bounds.removable <= emptied.length) return;
  for (const { server, pods, homeless } of drains) {
    if (pods.length === 0 || homeless.length < pods.length) continue;
    const workloads = new Set(pods.map(workloadIdOf));
    // An only replica that is tied to its machine has no other way through an update in place.
    const isNeeded = (id: string): boolean => health.healthy(id) < 2 && !(server.outdated && health.desired(id) === 1);
    if (workloads.size < pods.length || workloads.values().some(isNeeded)) continue;
    const { group } = server;
    const isLastOfGroup = emptied.filter((other) => other.group === group).length + 1 === group.members.length;
    if (!goesAlone(server) && !isLastOfGroup) continue;
    const landing = places.without(pool, [...emptied, server], true);
    if (!pods.every((pod) => landing.reserve(pod))) continue;
    for (const pod of pods) evict(pool, pod);
    return;
  }
}
