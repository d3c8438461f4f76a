/** Follows the size that an autoscaler gives a pool, and hands the new generation over to it after a rollout. */
import { traitsOf } from "../../goal.ts";
import type { Journal, Operation, Template } from "../../journal.ts";
import type { Group, SizeRange } from "../../model/cloud.ts";
import type { AutoscalerHandover } from "../../ports.ts";
import { updateOperation, type PoolContext } from "../pool-context.ts";
import { groupsOf } from "../pool-members.ts";
import type { Snapshot } from "../snapshot.ts";
import { driverRulesOf } from "../../model/driver-rules.ts";

const clampToRange = ({ min, max }: SizeRange, size: number): number => Math.min(max, Math.max(min, size));

export const widenRange = ({ min, max }: SizeRange, size: number): SizeRange => ({
  min: Math.min(min, size),
  max: Math.max(max, size),
});

/**
 * A pool with an autoscaling range keeps its present size, within that range. With a range of 2 to 5, a pool of 4 stays
 * at 4, and one of 7 goes to 5.
 */
export function atLiveSize<Sized extends Template>(snapshot: Snapshot, journal: Journal, template: Sized): Sized {
  if (!template.range) return template;
  const { operation } = journal;
  const underway = operation?.stage === "closing" ? undefined : operation?.target?.size;
  const live = groupsOf(snapshot, journal).reduce(
    (sum, { size, status }) => sum + (status === "deleting" ? 0 : size),
    0,
  );
  return { ...template, size: clampToRange(template.range, underway ?? live) };
}

/**
 * Follows a resize by an autoscaler that could not be parked, and returns true if that has changed the target's size.
 */
export function syncTargetToLiveSize(pool: PoolContext): boolean {
  const { operation, membership, journal } = pool;
  const { target } = operation;
  if (!target?.range || operation.rollback || operation.removals.length > 0) return false;
  // While single servers are swapped, their group also holds their successors, so only those that stay are counted.
  const swappedIn = (group: Group): number =>
    operation.replacing && group === membership.target
      ? membership.leaving.filter((server) => server.group === group && !server.outdated).length
      : 0;
  const sizes = membership.groups
    .filter(({ name }) => name === target.group || name === journal.settled?.group)
    .map((group) => group.size - swappedIn(group));
  const size = clampToRange(target.range, Math.max(operation.changesServers ? target.size : 0, ...sizes));
  if (size !== target.size) updateOperation(pool, () => ({ target: { ...target, size } }));
  return size !== target.size;
}

/** Returns the range that the target group ends with. Null clears its range, and undefined leaves it as it is. */
export function finalRange({ settled }: Journal, { target, lifted }: Operation): SizeRange | null | undefined {
  if (!target || target.range) return target?.range;
  const former = lifted?.[target.group];
  if (former) return widenRange(former, target.size);
  return settled?.range ? null : undefined;
}

/** Ends this pool's hold on the parked controllers, and returns true once that is done or given up. */
export function releaseControllers(pool: PoolContext, handover?: AutoscalerHandover): boolean {
  const { plan, operation } = pool;
  const isClosing = operation.stage === "closing" && plan.state.failure?.operationId !== operation.id;
  const key = `release ${operation.id}${handover ? " to its successor" : ""}`;
  if (!traitsOf(plan.state.goal).managesServers || plan.isDone(key)) return true;
  const error = plan.errorOf(key);
  if (error !== undefined && (pool.forced || !isClosing)) {
    plan.warn("AutoscalerConflict", `An autoscaler or healer may still be parked: ${error}`);
    return true;
  }
  plan.act({ kind: "release", key, description: "autoscalers and healers to be restored", handover });
  return false;
}

/** Returns undefined if no autoscaler knows this driver's groups by name. */
export function handoverOf({
  plan,
  journal,
  membership,
  operation: { target },
}: PoolContext): AutoscalerHandover | undefined {
  if (!driverRulesOf(plan.state.goal).capabilities.autoscalerGroups) return undefined;
  const from = journal.generations.map(({ group }) => group).filter((group) => group !== target?.group);
  return { from, to: membership.target && target && { group: target.group, range: target.range } };
}

/**
 * Runs at the end of every operation, because an earlier one may have left the controllers parked. Returns true once
 * they run again and know the target group.
 */
export function ensureControllersRestored(pool: PoolContext): boolean {
  const { plan, operation, membership } = pool;
  const { offer } = operation;
  const key = `range ${operation.id}`;
  if (membership.target && offer !== undefined && !plan.isDone(key)) {
    const description = `the cloud to set the range of ${membership.target.name}`;
    plan.act({ kind: "setRange", key, description, group: membership.target, range: offer ?? undefined });
    return false;
  }
  return releaseControllers(pool, handoverOf(pool));
}
