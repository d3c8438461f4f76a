/** The arithmetic of surge and availability. */
import { asApplyGoal, type Goal } from "../goal.ts";
import type { Operation, Template } from "../journal.ts";
import type { Group } from "../model/cloud.ts";
import { resolveIntOrPercent } from "../../config/schema/int-or-percent.ts";
import { isUp, type PoolMembers } from "./pool-members.ts";
import type { GoalSpec } from "../model/goal-spec.ts";

export interface Bounds {
  readonly size: number;
  readonly maxSurge: number;
  readonly maxUnavailable: number;
  readonly maxDraining: number;
  /** Servers that the target group has still to be asked for, or that are still to be updated in place. */
  readonly unrequested: number;
  /** Servers that may be asked for without passing `size + maxSurge`. */
  readonly headroom: number;
  /** Servers that are requested and have not yet passed their readiness checks. */
  readonly booting: number;
  /** Staying servers that have passed their readiness checks, or were in service before. */
  readonly proven: number;
  /** Ready nodes that may be removed without passing `size - maxUnavailable`. */
  readonly removable: number;
  /** The same with those that `maxUnavailable: auto` adds, which go only if the pods can spare them. */
  readonly removableIfSpared: number;
  /** Fewer nodes than `size` are Ready. */
  readonly isBelowSize: boolean;
  /** A node was lost after removals or updates were journalled, so they would now exceed `removableIfSpared`. */
  readonly isBelowMinAvailable: boolean;
}

/** A stable group will not create its missing servers, so they count only in the target group or a changing one. */
function serversIn(group: Group, isTarget: boolean): number {
  const deleting = group.members.filter(({ status }) => status === "deleting").length;
  const present = group.members.length - deleting;
  return deleting + (isTarget || group.status === "changing" ? Math.max(group.size, present) : present);
}

/** Counts the servers that are still part of the target group's size, though they are leaving or to be updated. */
function outgoingOf({ removals }: Operation, { target, leaving, removing }: PoolMembers): number {
  if (!target) return 0;
  const unsent = new Set(removals.filter(({ sizeAfter }) => target.size > sizeAfter).map(({ serverId }) => serverId));
  const counted = [
    ...leaving,
    ...removing.filter(({ member }) => member.status !== "deleting" && unsent.has(member.id)),
  ];
  return counted.filter(({ group }) => group === target).length;
}

/**
 * Nodes that are updated in place have no successors, so their pods would move again and again. Where the old image no
 * longer boots, a failure would leave the pool short for good.
 */
export const growsItsWaves = (goal: Goal, target: Pick<Template, "inPlace"> | undefined): boolean =>
  goal.spec.rollout.maxUnavailable === "auto" &&
  !target?.inPlace &&
  asApplyGoal(goal)?.rollbackBlockedReason === undefined;

/** With `auto`, no node may go ahead of its successor until the image has proved itself. */
export const firstMaxUnavailable = ({ maxUnavailable }: GoalSpec["rollout"], size: number): number =>
  maxUnavailable === "auto" ? 0 : resolveIntOrPercent(maxUnavailable, size, "down");

/** Counts the proven nodes that this operation has booted. A rollback has to be quick, so the old ones count in it too. */
const successorsIn = ({ rollback }: Operation, { staying }: PoolMembers): number =>
  staying.filter(({ readiness, established }) => readiness !== "proving" && (!established || rollback)).length;

function limitsOf(
  { rollout, controlPlane }: GoalSpec,
  operation: Operation,
  { leaving }: PoolMembers,
): Pick<Bounds, "maxSurge" | "maxUnavailable"> {
  const size = operation.target?.size ?? 0;
  const most = controlPlane ? 1 : Infinity;
  const isInPlace = operation.target?.inPlace !== undefined && !operation.replacing?.length;
  const maxSurge = isInPlace ? 0 : Math.min(most, resolveIntOrPercent(rollout.maxSurge, size, "up"));
  const hasUpdates = !!operation.updates?.length || leaving.some(({ outdated }) => outdated);
  // One node must be free to go if a percentage rounds to nothing, or if updates run beside a replacement.
  const least = maxSurge === 0 || hasUpdates ? 1 : 0;
  return { maxSurge, maxUnavailable: Math.min(most, Math.max(firstMaxUnavailable(rollout, size), least)) };
}

/**
 * Take a pool of 6 with a `maxSurge` of 2 and a `maxUnavailable` of 1. Its 6 old nodes are Ready. It has requested 2
 * new servers, of which one has passed its checks and the other has no Node yet. Then:
 *
 * - `unrequested` is 6 - 2 = 4, and `booting` is 2 - 1 = 1.
 * - `headroom` is 6 + 2 - 8 = 0, so no further server may be requested.
 * - 7 nodes are Ready and 6 - 1 = 5 must be, so `removable` is 2.
 *
 * A staying node that was in service before and is now down lowers those 5 by one, so that it cannot block the rollout.
 *
 * With `maxUnavailable: auto` and the soak over, each proven new node lets one more go. The waves then double, and no node
 * gets more than twice its share of pods, even if they request nothing.
 */
export function boundsOf(goal: Goal, operation: Operation, membership: PoolMembers, hasSoaked: boolean): Bounds {
  const { spec } = goal;
  const { rollout, hooks } = spec;
  const { groups, target, staying, leaving } = membership;
  const size = operation.target?.size ?? 0;
  const { maxSurge, maxUnavailable } = limitsOf(spec, operation, membership);
  const largest = Math.max(size, operation.startSize, operation.rollback?.from?.size ?? 0);
  const servers = groups.reduce((sum, group) => sum + serversIn(group, group === target), 0);
  const proven = staying.filter(({ readiness }) => readiness !== "proving").length;
  const unavailable = staying.filter((server) => server.established && !isUp(server)).length;
  // A Node reads Ready for a while after its machine has gone down to restart.
  const readyStaying = staying.filter((server) => isUp(server) && !server.update).length;
  // New nodes that are merely Ready do not count until one of them has passed all of its checks.
  const ready = (proven > 0 ? readyStaying : 0) + leaving.filter(isUp).length;
  const requested = Math.max(0, Math.min(size, (target?.size ?? 0) - outgoingOf(operation, membership)));
  const spared = hasSoaked && growsItsWaves(goal, operation.target) ? successorsIn(operation, membership) : 0;
  const above = (allowed: number): number => ready - Math.max(0, size - unavailable - allowed);
  const aboveMinAvailable = above(maxUnavailable + spared);
  const drainingByDefault = hooks.preDrain.length > 0 ? 1 : Infinity;
  return {
    size,
    maxSurge,
    maxUnavailable,
    maxDraining: rollout.maxDraining
      ? Math.max(1, resolveIntOrPercent(rollout.maxDraining, largest, "up"))
      : drainingByDefault,
    unrequested: size - requested,
    headroom: largest + maxSurge - servers,
    booting: Math.max(0, requested - proven),
    proven,
    removable: Math.max(0, above(maxUnavailable)),
    removableIfSpared: Math.max(0, aboveMinAvailable),
    isBelowSize: above(0) < 0,
    isBelowMinAvailable: aboveMinAvailable < 0,
  };
}
