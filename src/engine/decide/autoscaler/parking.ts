/** Keeps autoscalers and healers parked while servers and pods move, and lets them run while the rollout only waits. */
import type { Group } from "../../model/cloud.ts";
import { shouldParkControllers } from "../../model/parking.ts";
import type { Action } from "../actions.ts";
import { updateOperation, type PoolContext } from "../pool-context.ts";
import { setProgress } from "../progress.ts";
import { isDrainStarted } from "../pool-members.ts";
import { handoverOf, widenRange } from "./size-range.ts";

/** A wait that ends within this time is not worth a restart of the controllers. */
const UNPARK_AFTER_MS = 10_000;

/** These actions neither change a group's size nor move a pod. */
const SAFE_WHILE_UNPARKED = new Set<Action["kind"]>([
  "patch",
  "uncordon",
  "hooks",
  "deleteNode",
  "findNodes",
  "returnPod",
  "restoreReplicas",
]);

/** A run may park the controllers several times. Each round has a number, so that its actions get keys of their own. */
function roundOf({ plan }: PoolContext): number {
  let round = 0;
  while (plan.isDone(`unpark ${round}`)) round++;
  return round;
}

const restoreRangeKey = (round: number): string => `range offered ${round}`;

/** Lists the groups whose autoscaling ranges have yet to be cleared in this round. */
const groupsWithRange = (pool: PoolContext, round: number): Group[] =>
  pool.membership.groups.filter(
    (group) => group.range && group.status !== "deleting" && !pool.plan.isDone(clearRangeKey(pool, group, round)),
  );

const clearRangeKey = ({ operation }: PoolContext, { name }: Group, round: number): string =>
  `range ${name} lifted for ${operation.id} ${round}`;

function park(pool: PoolContext, round: number): void {
  const { plan, operation, journal } = pool;
  if (!plan.isDone(`park ${round}`)) {
    const description = "autoscalers and healers to be parked";
    plan.act({ kind: "park", key: `park ${round}`, description });
    plan.wait({ reason: "AutoscalerParking", describe: () => description });
    return;
  }
  for (const group of groupsWithRange(pool, round)) {
    const { name, range } = group;
    const description = `the cloud to fix the size of node group ${name}`;
    plan.wait({ reason: "AutoscalerParking", describe: () => description });
    // A range that the config never asked for was set by somebody else. It is journalled, so that it can be restored if
    // its group stays.
    if (range && !journal.settled?.range && !operation.lifted?.[name]) {
      updateOperation(pool, ({ lifted }) => ({ lifted: { ...lifted, [name]: range } }));
    } else plan.act({ kind: "setRange", key: clearRangeKey(pool, group, round), description, group, range: undefined });
  }
}

/**
 * Restores the controllers. Once every old node has begun its drain, the autoscaler gets the new group, because a node
 * that it added to the old one would be drained at once.
 */
function unpark(pool: PoolContext, round: number): void {
  const { plan, membership, bounds, journal, operation } = pool;
  const usesNewGroup =
    bounds.proven >= bounds.size && membership.leaving.every(isDrainStarted) && operation.approval?.granted !== false;
  const template = usesNewGroup ? operation.target : journal.settled;
  const group = membership.groups.find(({ name }) => name === template?.group);
  const range = template?.range ?? (template && operation.lifted?.[template.group]);
  if (group && range && !group.range && !plan.isDone(restoreRangeKey(round))) {
    const description = `the cloud to set the range of ${group.name}`;
    plan.act({
      kind: "setRange",
      key: restoreRangeKey(round),
      description,
      group,
      range: widenRange(range, group.size),
    });
    return;
  }
  const handover = usesNewGroup ? handoverOf(pool) : undefined;
  plan.act({
    kind: "release",
    key: `unpark ${round}`,
    description: "autoscalers and healers to be restored",
    handover,
  });
}

function isOnlyWaiting({ plan, operation, name }: PoolContext): boolean {
  const { removals, updates = [] } = plan.journalWrites.get(name)?.operation ?? operation;
  return (
    plan.waits.some(({ openEnded }) => openEnded) &&
    removals.length + updates.length === 0 &&
    plan.actions.every(({ kind }) => SAFE_WHILE_UNPARKED.has(kind))
  );
}

/** Timers do not run during a pause, so a pause restores the controllers at once. */
const runUnparkTimer = ({ plan }: PoolContext): boolean =>
  plan.command?.kind === "pause" || plan.runTimer("unpark", UNPARK_AFTER_MS);

/** The decision assumed that nothing else resizes the pool, so it is dropped until the controllers are parked. */
function discardPlan(pool: PoolContext): void {
  const { plan } = pool;
  plan.actions.length = plan.waits.length = plan.notices.length = 0;
  plan.journalWrites.clear();
  setProgress(pool, "starting");
}

/**
 * An unparking that has begun is finished first. Otherwise the controllers could come back after the next round took
 * them to be parked.
 */
function finishUnparking(pool: PoolContext, round: number): void {
  if (!isOnlyWaiting(pool)) discardPlan(pool);
  if (!pool.plan.state.actionsInFlight.has(restoreRangeKey(round))) unpark(pool, round);
}

function keepParked(pool: PoolContext, round: number, isQuiescent: boolean, isReturning: boolean): void {
  const parked = pool.plan.state.results.get(`park ${round}`);
  if (!parked?.ok || groupsWithRange(pool, round).length > 0) {
    discardPlan(pool);
    park(pool, round);
    return;
  }
  if (parked.text) pool.plan.inform(`Parked while servers and pods move: ${parked.text}.`);
  if (isQuiescent && isOnlyWaiting(pool) && (isReturning || runUnparkTimer(pool))) unpark(pool, round);
}

/**
 * Runs last in a decision, and returns true if the controllers are known to be running. `isQuiescent` says that no pod
 * is moving and no server is booting, and `isReturning` that the run is about to end at a hold.
 */
export function planParking(pool: PoolContext, isQuiescent: boolean, isReturning: boolean): boolean {
  const { actionsInFlight, results, goal } = pool.plan.state;
  if (!shouldParkControllers(goal, pool.journal)) return true;
  const round = roundOf(pool);
  const hasBegun = (key: string): boolean => actionsInFlight.has(key) || results.has(key);
  if (hasBegun(`unpark ${round}`) || hasBegun(restoreRangeKey(round))) finishUnparking(pool, round);
  else if (hasBegun(`park ${round}`) || !isOnlyWaiting(pool) || (round === 0 && !isQuiescent))
    keepParked(pool, round, isQuiescent, isReturning);
  // An earlier run that was killed may have left the controllers parked.
  else if (round === 0) unpark(pool, round);
  else return true;
  return false;
}
