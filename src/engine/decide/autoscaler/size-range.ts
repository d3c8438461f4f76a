/** Follows the size that an autoscaler gives a pool, and hands it the generation that a rollout leaves. */
import { traitsOf } from "../../goal.ts";
import type { Journal, Operation, Template } from "../../journal.ts";
import type { SizeRange } from "../../model/cloud.ts";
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

/** A pool with a range keeps the count that it has. */
export function atLiveSize<Sized extends Template>(snapshot: Snapshot, journal: Journal, shape: Sized): Sized {
  if (!shape.range) return shape;
  const { operation } = journal;
  const underway = operation?.stage === "closing" ? undefined : operation?.target?.size;
  const live = groupsOf(snapshot, journal).reduce(
    (sum, { size, status }) => sum + (status === "deleting" ? 0 : size),
    0,
  );
  return { ...shape, size: clampToRange(shape.range, underway ?? live) };
}

/** True if the target has moved, because an autoscaler that could not be parked has changed a count. */
export function syncTargetToLiveSize(pool: PoolContext): boolean {
  const { operation, membership, journal } = pool;
  const { target } = operation;
  if (!target?.range || operation.rollback || operation.removals.length + (operation.replacing?.length ?? 0) > 0)
    return false;
  const sizes = membership.groups
    .filter(({ name }) => name === target.group || name === journal.settled?.group)
    .map(({ size }) => size);
  const size = clampToRange(target.range, Math.max(operation.changesServers ? target.size : 0, ...sizes));
  if (size !== target.size) updateOperation(pool, () => ({ target: { ...target, size } }));
  return size !== target.size;
}

/** What the target group is left with: null for no range, and undefined for whatever it has. */
export function finalRange({ settled }: Journal, { target, lifted }: Operation): SizeRange | null | undefined {
  if (!target || target.range) return target?.range;
  const former = lifted?.[target.group];
  if (former) return widenRange(former, target.size);
  return settled?.range ? null : undefined;
}

/** True once this pool holds no controller. */
export function releaseControllers(pool: PoolContext, succession?: AutoscalerHandover): boolean {
  const { plan, operation } = pool;
  const isClosing = operation.stage === "closing" && plan.state.failure?.operationId !== operation.id;
  const key = `release ${operation.id}${succession ? " to its successor" : ""}`;
  if (!traitsOf(plan.state.goal).managesServers || plan.isDone(key)) return true;
  const error = plan.errorOf(key);
  if (error !== undefined && (pool.forced || !isClosing)) {
    plan.warn("AutoscalerConflict", `An autoscaler or healer may still be parked: ${error}`);
    return true;
  }
  plan.act({ kind: "release", key, description: "autoscalers and healers to be restored", succession });
  return false;
}

/** Undefined if no autoscaler knows this driver's groups by name. */
export function successionOf({
  plan,
  journal,
  membership,
  operation: { target },
}: PoolContext): AutoscalerHandover | undefined {
  if (!driverRulesOf(plan.state.goal).capabilities.autoscalerGroups) return undefined;
  const from = journal.generations.map(({ group }) => group).filter((group) => group !== target?.group);
  return { from, to: membership.target && target && { group: target.group, range: target.range } };
}

/** Runs at the end of every operation, as an earlier one may have left them parked. True once they are back, and know which group is theirs. */
export function ensureControllersRestored(pool: PoolContext): boolean {
  const { plan, operation, membership } = pool;
  const { offer } = operation;
  const key = `range ${operation.id}`;
  if (membership.target && offer !== undefined && !plan.isDone(key)) {
    const description = `the cloud to set the range of ${membership.target.name}`;
    plan.act({ kind: "setRange", key, description, group: membership.target, range: offer ?? undefined });
    return false;
  }
  return releaseControllers(pool, successionOf(pool));
}
