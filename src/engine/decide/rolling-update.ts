/** The stage in which servers come and go. */
import type { Phase } from "../goal.ts";
import { groupKey } from "./actions.ts";
import { planArrivals } from "./readiness/new-nodes.ts";
import { awaitDeregistration } from "./scale-down/load-balancers.ts";
import { beginClosing } from "./finish/closing.ts";
import { awaitDrains } from "./drain/timeouts.ts";
import { type DrainReport, planDrains } from "./drain/drain.ts";
import type { Mover } from "./drain/pool-drain-state.ts";
import { undoSurges } from "./drain/singleton-surge.ts";
import { passesFinalCheck } from "./finish/final-check.ts";
import { planGrowth } from "./scale-up/scale-up.ts";
import { handOver } from "./finish/drain-only.ts";
import { awaitLocalData } from "./scale-down/local-data.ts";
import { announceBlock, announceStart } from "./notifications.ts";
import { planParking } from "./autoscaler/parking.ts";
import { amend, type Pool } from "./pool-context.ts";
import { report as reportProgress } from "./progress.ts";
import { Allowance } from "./scale-up/quota.ts";
import { beginRemovals, followRemovals } from "./scale-down/removal.ts";
import { isUp, type Server } from "./pool-members.ts";
import type { Snapshot } from "./snapshot.ts";
import { followsLiveSize } from "./autoscaler/size-range.ts";
import { awaitNodeless, stopCutOff } from "./scale-down/unreachable-nodes.ts";
import { planSoak, type Soak } from "./gates/soak.ts";
import { awaitStandstill } from "./stall.ts";
import { leashOf, mayBoot, reachGate } from "./gates/gates.ts";
import { pickSurplus } from "./scale-down/surplus.ts";

/** Half of it is left for a replacement to be created. */
const EVICTION_STEP_MS = 120_000;

interface Step extends Mover {
  readonly arrived: boolean;
}

const isActing = ({ plan }: Pool): boolean => plan.actions.length + plan.writes.size + plan.mission.busy.size > 0;
const isIdle = (pool: Pool): boolean => !isActing(pool) && pool.plan.wakeAt === Infinity && !pool.plan.failure;

function phaseOf(pool: Pool, report: DrainReport, soak: Soak): Phase {
  const { bounds, roster, operation, plan } = pool;
  const moving = report.evidence === 0 ? "canary" : "draining";
  if (soak === "running") return "soaking";
  if (report.isCanarySoaking || (report.inFlight > 0 && roster.leaving.length > 0)) return moving;
  if (report.drains.some(({ pods }) => pods.length > 0)) return moving;
  if (roster.departing.length + operation.removals.length > 0) return "removing";
  if (bounds.booting === 0 && !mayBoot(pool)) return "waiting";
  if (bounds.proven < bounds.size) return "booting";
  if (roster.leaving.length === 0) return "finishing";
  if (report.drained.length < roster.leaving.length) return moving;
  if (plan.mission.goal.drainOnly) return "finishing";
  return soak === "due" ? "soaking" : "removing";
}

const heldPhaseOf = ({ operation }: Pool): Phase => (operation.canary === "due" ? "canary" : "paused");

/** The last old nodes are the way back that needs no boot. One will do, where the others' places are wanted. */
function lessTheLast(
  pool: Pool,
  report: DrainReport,
  servers: readonly Server[],
  isRoomWanted: boolean,
): readonly Server[] {
  const isWayBack = (server: Server): boolean => server.established && isUp(server);
  const going = servers.filter(isWayBack);
  if (report.urgent || going.length === 0 || going.length < pool.roster.leaving.filter(isWayBack).length)
    return servers;
  if (passesFinalCheck({ snapshot: pool.snapshot, terrain: report.terrain }, pool)) return servers;
  const kept = new Set(isRoomWanted ? going.slice(-1) : going);
  return servers.filter((server) => !kept.has(server));
}

function removeDrained(pool: Pool, report: DrainReport, soak: Soak, isQuiet: boolean): void {
  if (report.alarmed || pool.plan.failure) return;
  const idle = report.drained.filter((server) => awaitDeregistration(pool, server));
  if (pool.plan.mission.goal.drainOnly) {
    if (isQuiet && idle.length === pool.roster.leaving.length) handOver(pool);
    return;
  }
  const isReleased = (server: Server): boolean =>
    soak === "over" || report.urgent || !isUp(server) || !server.established;
  // Where no new server waits for their place, drained ones stay until the rest are, as a way back.
  const isRoomWanted = pool.bounds.unordered > 0 || pool.bounds.headroom < 0;
  const wholeGroupsOnly = !isRoomWanted && !report.urgent && (!isQuiet || idle.length < report.drained.length);
  const servers = lessTheLast(pool, report, idle.filter(isReleased), isRoomWanted);
  if (!pool.plan.hasFailed()) beginRemovals(pool, servers, wholeGroupsOnly);
}

/** So that a run that takes over can tell our moves from what others have deployed since. */
function journalEvictions(pool: Pool): void {
  const { now } = pool.snapshot;
  const isCovered = (pool.operation.evictingUntil ?? 0) >= now + EVICTION_STEP_MS / 2;
  if (isCovered || !pool.plan.actions.some(({ kind }) => kind === "evict" || kind === "releasePod")) return;
  amend(pool, () => ({ evictingUntil: now + EVICTION_STEP_MS }));
}

/** No deploy reaches a released pod, so none is left released through a wait that may last for days. */
function planSurges({ pool, leash }: Step, report: DrainReport): boolean {
  const draining = leash === "held" ? [] : report.drains.map(({ server }) => server.node.name);
  return undoSurges(pool, new Set(draining));
}

function planDeadlines(pool: Pool, report: DrainReport, soak: Soak, isQuiet: boolean): void {
  const isPaused =
    pool.bounds.booting > 0 || soak === "running" || report.isCanarySoaking || pool.roster.departing.length > 0;
  awaitDrains(pool, report.drains, { isPaused, isRecovering: report.inFlight > 0 });
  awaitNodeless(pool);
  awaitLocalData(pool, isQuiet && !isPaused);
}

function conclude(step: Step, report: DrainReport): void {
  const { pool, arrived, leash } = step;
  const { bounds } = pool;
  const hasNoSurges = planSurges(step, report);
  if (leash === "held") return reportProgress(pool, heldPhaseOf(pool), report.drained.length);
  const isQuiet = report.still && bounds.booting === 0 && !isActing(pool);
  if (leash === "canary" && hasNoSurges && (isQuiet || report.evidence !== 0)) reachGate(pool);
  const soak = leash === "canary" ? "due" : planSoak(pool, report, isQuiet);
  planDeadlines(pool, report, soak, isQuiet);
  stopCutOff(pool);
  journalEvictions(pool);
  removeDrained(pool, report, soak, isQuiet);
  reportProgress(pool, phaseOf(pool, report, soak), report.drained.length);
  if (arrived && hasNoSurges) closeIfDone(pool, report);
}

function closeIfDone(pool: Pool, report: DrainReport): void {
  const { roster, operation, snapshot, plan } = pool;
  const oldLeft = roster.leaving.length + roster.departing.length + operation.removals.length;
  if (report.alarmed || isActing(pool) || plan.hasFailed() || oldLeft + report.inFlight > 0) return;
  if (passesFinalCheck({ snapshot, terrain: report.terrain }, pool)) beginClosing(pool);
}

function shrinks(pool: Pool): boolean {
  const picked = pickSurplus(pool);
  if (picked.length > 0) amend(pool, ({ surplus }) => ({ surplus: [...surplus, ...picked] }));
  return picked.length > 0;
}

/** Returns the next `easedAt`. */
export function planMoving(snapshot: Snapshot, pools: readonly Pool[], moving: readonly Pool[]): number | undefined {
  const allowance = new Allowance(snapshot.cloud.quota, pools);
  // A request that is under way has the first claim on the quota.
  const isAsking = ({ plan, operation }: Pool): number =>
    Number(plan.mission.busy.has(groupKey(operation.target?.group ?? "")));
  const steps = moving
    .filter((pool) => !followsLiveSize(pool) && !shrinks(pool))
    .sort((a, b) => isAsking(b) - isAsking(a))
    .map((pool): Step => {
      followRemovals(pool);
      const leash = leashOf(pool);
      const growth = leash === "held" || !mayBoot(pool) ? "resting" : planGrowth(pool, allowance);
      const { complete, relapsed } = planArrivals(pool);
      return { pool, growth, leash, relapsed, arrived: complete };
    });
  const { reports, easedAt } = planDrains(snapshot, pools, steps);
  const reported = steps.flatMap((step) => {
    const report = reports.get(step.pool);
    return report ? [{ step, report }] : [];
  });
  for (const { step, report } of reported) conclude(step, report);
  const held = new Set(steps.filter(({ leash }) => leash === "held").map(({ pool }) => pool));
  const othersAreBusy = held.size > 0 || !pools.every(isIdle);
  for (const { step, report } of reported.filter(({ step: { pool } }) => isIdle(pool) && !held.has(pool))) {
    awaitStandstill(step.pool, { growth: step.growth, report, allowance, othersAreBusy });
  }
  for (const { step, report } of reported) {
    const { pool } = step;
    announceStart(pool);
    if (!held.has(pool)) announceBlock(pool);
    planParking(pool, report.still && pool.bounds.booting === 0);
  }
  return easedAt;
}
