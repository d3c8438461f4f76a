/** The stage in which servers come and go. */
import type { Phase } from "../goal.ts";
import { groupKey } from "./actions.ts";
import { planArrivals } from "./arrivals.ts";
import { beginClosing } from "./closing.ts";
import { awaitDrains } from "./drain/deadlines.ts";
import { type DrainReport, planDrains } from "./drain/drain.ts";
import type { Mover } from "./drain/front.ts";
import { releaseSurges } from "./drain/surges.ts";
import { planGrowth } from "./growth.ts";
import { handOver } from "./handover.ts";
import { announceBlock, announceStart } from "./notifications.ts";
import { amend, type Pool } from "./pool.ts";
import { report as reportProgress } from "./progress.ts";
import { Allowance } from "./quota.ts";
import { beginRemovals, followRemovals } from "./removal.ts";
import { isUp, type Server } from "./roster.ts";
import type { Snapshot } from "./snapshot.ts";
import { followsLiveSize } from "./scaling.ts";
import { awaitNodeless, stopCutOff } from "./silence.ts";
import { planSoak, type Soak } from "./soak.ts";
import { awaitStandstill } from "./stall.ts";
import { leashOf, reachGate } from "./steering.ts";
import { pickSurplus } from "./surplus.ts";

/** Half of it is left for a replacement to be created. */
const EVICTION_STEP_MS = 120_000;

interface Step extends Mover {
  readonly arrived: boolean;
}

const isActing = ({ plan }: Pool): boolean => plan.actions.length + plan.writes.size + plan.mission.busy.size > 0;
const isIdle = (pool: Pool): boolean => !isActing(pool) && pool.plan.wakeAt === Infinity && !pool.plan.failure;

function phaseOf({ bounds, roster, operation, plan }: Pool, report: DrainReport, soak: Soak): Phase {
  const moving = report.evidence === 0 ? "canary" : "draining";
  if (soak === "running") return "soaking";
  if (report.inFlight > 0 && roster.leaving.length > 0) return moving;
  if (report.drains.some(({ pods }) => pods.length > 0)) return moving;
  if (roster.departing.length + operation.removals.length > 0) return "removing";
  if (bounds.proven < bounds.size) return "booting";
  if (roster.leaving.length === 0) return "finishing";
  if (report.drained.length < roster.leaving.length) return moving;
  if (plan.mission.goal.drainOnly) return "finishing";
  return soak === "due" ? "soaking" : "removing";
}

const heldPhaseOf = ({ operation }: Pool): Phase => (operation.canary === "due" ? "canary" : "paused");

function removeDrained(pool: Pool, report: DrainReport, soak: Soak, isQuiet: boolean): void {
  if (report.alarmed || pool.plan.failure) return;
  if (pool.plan.mission.goal.drainOnly) return handOver(pool, report, isQuiet);
  const isReleased = (server: Server): boolean =>
    soak === "over" || report.urgent || !isUp(server) || !server.established;
  // Where no new server waits for their place, drained ones stay until the rest are, as a way back.
  const isRoomWanted = pool.bounds.unordered > 0 || pool.bounds.headroom < 0;
  beginRemovals(pool, report.drained.filter(isReleased), !isRoomWanted && !isQuiet && !report.urgent);
}

/** So that a run that takes over can tell our moves from what others have deployed since. */
function journalEvictions(pool: Pool): void {
  const { now } = pool.snapshot;
  const isCovered = (pool.operation.evictingUntil ?? 0) >= now + EVICTION_STEP_MS / 2;
  if (isCovered || !pool.plan.actions.some(({ kind }) => kind === "evict" || kind === "surge")) return;
  amend(pool, () => ({ evictingUntil: now + EVICTION_STEP_MS }));
}

function conclude({ pool, arrived, leash }: Step, report: DrainReport): void {
  const { roster, bounds, operation } = pool;
  const hasNoSurges = releaseSurges(pool, new Set(report.drains.map(({ server }) => server.node.name)));
  if (leash === "held") return reportProgress(pool, heldPhaseOf(pool), report.drained.length);
  const isQuiet = report.still && bounds.booting === 0 && !isActing(pool);
  if (leash === "canary" && (isQuiet || report.evidence !== 0)) reachGate(pool);
  const soak = leash === "canary" ? "due" : planSoak(pool, report, isQuiet);
  const isPaused = bounds.booting > 0 || soak === "running" || roster.departing.length > 0;
  awaitDrains(pool, report.drains, { isPaused, isRecovering: report.inFlight > 0 });
  awaitNodeless(pool);
  stopCutOff(pool);
  journalEvictions(pool);
  removeDrained(pool, report, soak, isQuiet);
  reportProgress(pool, phaseOf(pool, report, soak), report.drained.length);
  const oldLeft = roster.leaving.length + roster.departing.length + operation.removals.length;
  const isCalm = hasNoSurges && !report.alarmed && !isActing(pool);
  if (arrived && isCalm && oldLeft + report.inFlight === 0) beginClosing(pool);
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
      const growth = leash === "held" ? "resting" : planGrowth(pool, allowance);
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
  for (const { pool } of steps) {
    announceStart(pool);
    if (!held.has(pool)) announceBlock(pool);
  }
  return easedAt;
}
