/** Keeps autoscalers and healers parked while servers and pods move, and lets them run while the rollout only waits. */
import type { Group } from "../../model/cloud.ts";
import { parksControllers } from "../../model/parking.ts";
import type { Action } from "../actions.ts";
import { amend, type Pool } from "../pool-context.ts";
import { report } from "../progress.ts";
import { isStarted } from "../pool-members.ts";
import { successionOf, widened } from "./size-range.ts";

/** A wait that is over by then is not worth a restart of the controllers. */
const UNPARK_AFTER_MS = 10_000;

/** These neither change a group's size nor move a pod. */
const HARMLESS = new Set<Action["kind"]>(["patch", "hooks", "deleteNode", "findNodes", "returnPod", "restoreReplicas"]);

/** Each parking in a run has a number, so that its actions are told from those of the one before. */
function roundOf({ plan }: Pool): number {
  let round = 0;
  while (plan.isDone(`unpark ${round}`)) round++;
  return round;
}

const offerKey = (round: number): string => `range offered ${round}`;

/** The groups whose ranges are still to be lifted. */
const offeredGroups = (pool: Pool, round: number): Group[] =>
  pool.roster.groups.filter(
    (group) => group.range && group.status !== "deleting" && !pool.plan.isDone(liftKey(pool, group, round)),
  );

const liftKey = ({ operation }: Pool, { name }: Group, round: number): string =>
  `range ${name} lifted for ${operation.id} ${round}`;

function park(pool: Pool, round: number): void {
  const { plan, operation, journal } = pool;
  if (!plan.isDone(`park ${round}`)) {
    const reason = "autoscalers and healers to be parked";
    plan.act({ kind: "park", key: `park ${round}`, reason });
    plan.wait({ describe: () => reason });
    return;
  }
  for (const group of offeredGroups(pool, round)) {
    const { name, range } = group;
    const reason = `the cloud to fix the size of node group ${name}`;
    plan.wait({ describe: () => reason });
    // A range that the config never asked for is somebody else's, and is put back if its group stays.
    if (range && !journal.settled?.range && !operation.lifted?.[name]) {
      amend(pool, ({ lifted }) => ({ lifted: { ...lifted, [name]: range } }));
    } else plan.act({ kind: "setRange", key: liftKey(pool, group, round), reason, group, range: undefined });
  }
}

/** Nodes that an autoscaler added to the old group would be drained at once, if no other old node is left to drain. */
function unpark(pool: Pool, round: number): void {
  const { plan, roster, bounds, journal, operation } = pool;
  const hasMovedOver =
    bounds.proven >= bounds.size && roster.leaving.every(isStarted) && operation.approval?.granted !== false;
  const shape = hasMovedOver ? operation.target : journal.settled;
  const group = roster.groups.find(({ name }) => name === shape?.group);
  const range = shape?.range ?? operation.lifted?.[shape?.group ?? ""];
  if (group && range && !group.range && !plan.isDone(offerKey(round))) {
    const reason = `the cloud to set the range of ${group.name}`;
    plan.act({ kind: "setRange", key: offerKey(round), reason, group, range: widened(range, group.size) });
    return;
  }
  const succession = hasMovedOver ? successionOf(pool) : undefined;
  plan.act({ kind: "release", key: `unpark ${round}`, reason: "autoscalers and healers to be restored", succession });
}

function isOnlyWaiting({ plan, operation, name }: Pool): boolean {
  const { removals, updates = [] } = plan.writes.get(name)?.operation ?? operation;
  return (
    plan.waits.some(({ openEnded }) => openEnded) &&
    removals.length + updates.length === 0 &&
    plan.actions.every(({ kind }) => HARMLESS.has(kind))
  );
}

/** No clock runs during a pause. */
const isLongWait = ({ plan }: Pool): boolean => plan.order?.kind === "pause" || plan.elapses("unpark", UNPARK_AFTER_MS);

/** The decision was made as if nothing else resized the pool, so it must not be acted on before that is so. */
function putOff(pool: Pool): void {
  const { plan } = pool;
  plan.actions.length = plan.waits.length = plan.notices.length = 0;
  plan.writes.clear();
  report(pool, "starting");
}

/** Once begun, it is finished first, or the controllers could come back after they were taken to be parked. */
function finishUnparking(pool: Pool, round: number): void {
  if (!isOnlyWaiting(pool)) putOff(pool);
  if (!pool.plan.mission.busy.has(offerKey(round))) unpark(pool, round);
}

function keepParked(pool: Pool, round: number, isStill: boolean): void {
  const parked = pool.plan.mission.results.get(`park ${round}`);
  if (!parked?.ok || offeredGroups(pool, round).length > 0) {
    putOff(pool);
    park(pool, round);
    return;
  }
  if (parked.text) pool.plan.inform(`Parked while servers and pods move: ${parked.text}.`);
  if (isStill && isOnlyWaiting(pool) && isLongWait(pool)) unpark(pool, round);
}

/** Comes last in a decision. `isStill`: no pod is moving, and no server is booting. */
export function planParking(pool: Pool, isStill: boolean): void {
  const { busy, results, goal } = pool.plan.mission;
  if (!parksControllers(goal, pool.journal)) return;
  const round = roundOf(pool);
  const hasBegun = (key: string): boolean => busy.has(key) || results.has(key);
  if (hasBegun(`unpark ${round}`) || hasBegun(offerKey(round))) return finishUnparking(pool, round);
  if (hasBegun(`park ${round}`) || !isOnlyWaiting(pool) || (round === 0 && !isStill))
    return keepParked(pool, round, isStill);
  // A run that was killed may have left them parked.
  if (round === 0) unpark(pool, round);
}
