/** The stage in which servers come and go. */
import type { Phase } from "../goal.ts";
import { planArrivals } from "./arrivals.ts";
import { beginClosing } from "./closing.ts";
import { awaitDrains } from "./drain/deadlines.ts";
import { type DrainReport, type Mover, planDrains } from "./drain/drain.ts";
import { releaseSurges } from "./drain/surges.ts";
import { planGrowth } from "./growth.ts";
import { groupKey } from "./actions.ts";
import { amend, type Pool } from "./pool.ts";
import { report as reportProgress } from "./progress.ts";
import { Allowance } from "./quota.ts";
import { beginRemovals, followRemovals } from "./removal.ts";
import { isUp } from "./roster.ts";
import type { Snapshot } from "./snapshot.ts";
import { planSoak, type Soak } from "./soak.ts";
import { awaitStandstill } from "./stall.ts";
import { pickSurplus } from "./surplus.ts";

interface Step extends Mover {
  readonly arrived: boolean;
}

const isActing = ({ plan }: Pool): boolean => plan.actions.length + plan.writes.size + plan.mission.busy.size > 0;
const isIdle = (pool: Pool): boolean => !isActing(pool) && pool.plan.wakeAt === Infinity && !pool.plan.failure;

function phaseOf({ bounds, roster, operation }: Pool, report: DrainReport, soak: Soak): Phase {
  if (soak === "running") return "soaking";
  if (report.inFlight > 0 || report.drains.some(({ pods }) => pods.length > 0)) {
    return report.evidence === 0 ? "canary" : "draining";
  }
  if (roster.departing.length + operation.removals.length > 0) return "removing";
  if (bounds.proven < bounds.size) return "booting";
  if (roster.leaving.length === 0) return "finishing";
  if (report.drained.length < roster.leaving.length) return "draining";
  return soak === "due" ? "soaking" : "removing";
}

function conclude({ pool, arrived }: Step, report: DrainReport): void {
  const { roster, bounds, operation } = pool;
  const hasNoSurges = releaseSurges(pool, new Set(report.drains.map(({ server }) => server.node.name)));
  const isQuiet = report.still && bounds.booting === 0 && !isActing(pool);
  const soak = planSoak(pool, report, isQuiet);
  const hasOtherClock = bounds.booting > 0 || report.inFlight > 0 || soak === "running" || roster.departing.length > 0;
  awaitDrains(pool, report.drains, hasOtherClock);
  if (!report.alarmed && !pool.plan.failure) {
    const released = report.drained.filter(
      (server) => soak === "over" || report.urgent || !isUp(server) || !server.established,
    );
    // Where no new server waits for their place, drained ones stay until the rest are, as a way back.
    beginRemovals(pool, released, bounds.unordered === 0 && !isQuiet && !report.urgent);
  }
  reportProgress(pool, phaseOf(pool, report, soak), report.drained.length);
  const oldAreGone = roster.leaving.length + roster.departing.length + operation.removals.length === 0;
  if (arrived && oldAreGone && hasNoSurges && report.inFlight === 0 && !isActing(pool)) beginClosing(pool);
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
    .filter((pool) => !shrinks(pool))
    .sort((a, b) => isAsking(b) - isAsking(a))
    .map((pool): Step => {
      followRemovals(pool);
      const growth = planGrowth(pool, allowance);
      const { complete, relapsed } = planArrivals(pool);
      return { pool, growth, relapsed, arrived: complete };
    });
  const { reports, easedAt } = planDrains(snapshot, pools, steps);
  const reported = steps.flatMap((step) => {
    const report = reports.get(step.pool);
    return report ? [{ step, report }] : [];
  });
  for (const { step, report } of reported) conclude(step, report);
  const othersAreBusy = !pools.every(isIdle);
  for (const { step, report } of reported.filter(({ step: { pool } }) => isIdle(pool))) {
    awaitStandstill(step.pool, { growth: step.growth, report, allowance, othersAreBusy });
  }
  return easedAt;
}
