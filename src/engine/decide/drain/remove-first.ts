/** Handles pods that fit only once an emptied node is removed, as under a topology spread or with no surge. */
import type { Pod } from "../../model/cluster.ts";
import { workloadIdOf } from "../../model/pods.ts";
import type { PoolContext } from "../pool-context.ts";
import { isIndividuallyRemovable, type ServerWithNode } from "../pool-members.ts";
import type { DisruptionChecks } from "./disruption-checks.ts";
import type { NodeDrain } from "./eviction-backlog.ts";
import { evict } from "./evictions.ts";
import { podsAtOnceOf } from "./move-pace.ts";
import type { WorkloadHealth } from "./workload-health.ts";
import type { Placements } from "./placements.ts";

const PENDING_FOR_A_BOOT =
  "Some pods fit on no other node, so they are Pending from their eviction until the next server has booted. " +
  "A rollout.maxSurge of 1 would avoid that.";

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
  const isAnyUnschedulable =
    placements.unschedulableReplacements.length > 0 || drains.some(({ unschedulable }) => unschedulable.length > 0);
  if (emptied.length === 0 || !isAnyUnschedulable) return false;
  const replaced = placements.schedulerWithout(pool, emptied, true);
  if (placements.unschedulableReplacements.some((pod) => replaced.find(pod))) return true;
  const removed = placements.schedulerWithout(pool, emptied, false);
  // A pod that fits now does not count, because its capacity was merely reserved for another pod.
  return drains.some(({ unschedulable }) => unschedulable.some((pod) => !placements.fits(pod) && removed.find(pod)));
}

export interface RemoveFirstContext {
  readonly placements: Placements;
  readonly health: WorkloadHealth;
  readonly checks: DisruptionChecks;
  /** These moved pods fit on no node, so a removal must bring room for them too. */
  readonly pending: readonly Pod[];
}

/** Each of these pods could be spared alone. This tells whether their workloads and budgets can spare them all. */
function canSpareTogether(
  { pool, server, pods }: NodeDrain,
  { health, checks, placements }: RemoveFirstContext,
): boolean {
  const canSpare = ([id, [pod, ...others]]: [string, Pod[]]): boolean => {
    const [desired, left] = [health.desired(id), health.healthy(id) - 1 - others.length];
    if (!pod) return true;
    // An only replica that no other node can run has no other way through an update in place.
    if (left < 1) return server.outdated && desired === 1 && !placements.fitsOnOldNode(pod);
    return others.length === 0 || desired - left <= podsAtOnceOf(pool.snapshot.cluster, pod, desired);
  };
  return (
    Map.groupBy(pods, workloadIdOf).entries().every(canSpare) && (pods.length === 1 || !checks.jointBudgetBlocker(pods))
  );
}

/** Empties one node whose last pods can all be spared until it is removed. */
export function emptyOneNodeForRemoval({ pool, drains, emptied }: RemoveFirstInput, context: RemoveFirstContext): void {
  if (pool.bounds.removable <= emptied.length) return;
  for (const drain of drains) {
    const { server, pods, unschedulable } = drain;
    if (pods.length === 0 || unschedulable.length < pods.length || !canSpareTogether(drain, context)) continue;
    const { group } = server;
    const isLastOfGroup = emptied.filter((other) => other.group === group).length + 1 === group.members.length;
    if (!isIndividuallyRemovable(server) && !isLastOfGroup) continue;
    const scheduler = context.placements.schedulerWithout(pool, [...emptied, server], true);
    if (![...context.pending, ...pods].every((pod) => scheduler.reserve(pod))) continue;
    if (pool.bounds.maxSurge === 0 && !server.outdated) pool.plan.warn("PodUnschedulable", PENDING_FOR_A_BOOT);
    for (const pod of pods) evict(pool, pod);
    return;
  }
}
