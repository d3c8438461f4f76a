/** Follows the size that an autoscaler gives a pool, and hands it the generation that a rollout leaves. */
import type { Journal, Operation, Shape } from "../../journal.ts";
import type { Range } from "../../model/cloud.ts";
import type { Succession } from "../../ports.ts";
import { amend, type Pool } from "../pool-context.ts";
import { groupsOf } from "../pool-members.ts";
import type { Snapshot } from "../snapshot.ts";

const within = ({ min, max }: Range, size: number): number => Math.min(max, Math.max(min, size));

export const widened = ({ min, max }: Range, size: number): Range => ({
  min: Math.min(min, size),
  max: Math.max(max, size),
});

/** A pool with a range keeps the count that it has. */
export function atLiveSize<Sized extends Shape>(snapshot: Snapshot, journal: Journal, shape: Sized): Sized {
  if (!shape.range) return shape;
  const { operation } = journal;
  const underway = operation?.stage === "closing" ? undefined : operation?.target?.size;
  const live = groupsOf(snapshot, journal).reduce(
    (sum, { size, status }) => sum + (status === "deleting" ? 0 : size),
    0,
  );
  return { ...shape, size: within(shape.range, underway ?? live) };
}

/** True if the target has moved, because an autoscaler that could not be parked has changed a count. */
export function followsLiveSize(pool: Pool): boolean {
  const { operation, roster, journal } = pool;
  const { target } = operation;
  if (!target?.range || operation.rollback || operation.removals.length + (operation.replacing?.length ?? 0) > 0)
    return false;
  const sizes = roster.groups
    .filter(({ name }) => name === target.group || name === journal.settled?.group)
    .map(({ size }) => size);
  const size = within(target.range, Math.max(operation.changesServers ? target.size : 0, ...sizes));
  if (size !== target.size) amend(pool, () => ({ target: { ...target, size } }));
  return size !== target.size;
}

/** What the target group is left with: null for no range, and undefined for whatever it has. */
export function finalRange({ settled }: Journal, { target, lifted }: Operation): Range | null | undefined {
  if (!target || target.range) return target?.range;
  const former = lifted?.[target.group];
  if (former) return widened(former, target.size);
  return settled?.range ? null : undefined;
}

/** True once this pool holds no controller. */
export function releaseControllers(pool: Pool, succession?: Succession): boolean {
  const { plan, operation } = pool;
  const isClosing = operation.stage === "closing" && plan.mission.failure?.operationId !== operation.id;
  const key = `release ${operation.id}${succession ? " to its successor" : ""}`;
  if (plan.mission.goal.drainOnly || plan.isDone(key)) return true;
  const error = plan.errorOf(key);
  if (error !== undefined && (pool.forced || !isClosing)) {
    plan.warn(`An autoscaler or healer may still be parked: ${error}`);
    return true;
  }
  plan.act({ kind: "release", key, reason: "autoscalers and healers to be restored", succession });
  return false;
}

/** An autoscaler knows groups only as Magnum's. */
export function successionOf({ spec, journal, roster, operation: { target } }: Pool): Succession | undefined {
  if (spec.nova) return undefined;
  const from = journal.generations.map(({ group }) => group).filter((group) => group !== target?.group);
  return { from, to: roster.target && target && { group: target.group, range: target.range } };
}

/** Runs at the end of every operation, as an earlier one may have left them parked. True once they are back, and know which group is theirs. */
export function handsOverToControllers(pool: Pool): boolean {
  const { plan, operation, roster } = pool;
  const { offer } = operation;
  const key = `range ${operation.id}`;
  if (roster.target && offer !== undefined && !plan.isDone(key)) {
    const reason = `the cloud to set the range of ${roster.target.name}`;
    plan.act({ kind: "setRange", key, reason, group: roster.target, range: offer ?? undefined });
    return false;
  }
  return releaseControllers(pool, successionOf(pool));
}
