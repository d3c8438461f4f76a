/**
 * Restores a group's minimum size. The former one is journalled, because the run that lowered it may not be the one
 * that finishes.
 */
import type { Group } from "../../model/cloud.ts";
import type { PoolContext } from "../pool-context.ts";

export const minSizesOf = (groups: readonly Group[]): Record<string, number> =>
  Object.fromEntries(groups.flatMap(({ name, minSize }) => (minSize ? [[name, minSize]] : [])));

/** Returns true once the target group has its former minimum, or as much of it as its size allows. */
export function ensureMinSizeRestored({ plan, operation, membership: { target: group } }: PoolContext): boolean {
  // An autoscaling range sets its own minimum.
  if (group?.minSize === undefined || group.range || operation.offer !== undefined) return true;
  const min = Math.min(operation.minSizes?.[group.name] ?? 0, group.size);
  const key = `minimum ${operation.id}`;
  if (group.minSize >= min || plan.isDone(key)) return true;
  const description = `the cloud to restore the minimum size of ${group.name}`;
  plan.act({ kind: "setRange", key, description, group, range: { min, max: Infinity } });
  return false;
}
