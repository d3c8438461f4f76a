/** The stage in which servers come and go. */
import type { Phase } from "../goal.ts";
import { groupKey } from "./actions.ts";
import { planNewNodes } from "./readiness/new-nodes.ts";
import { awaitDeregistration } from "./scale-down/load-balancers.ts";
import { beginClosing } from "./finish/closing.ts";
import { awaitDrains } from "./drain/timeouts.ts";
import { type DrainReport, planDrains } from "./drain/drain.ts";
import type { RollingPool } from "./drain/pool-drain-state.ts";
import { undoSurges } from "./drain/singleton-surge.ts";
import { runFinalCheck } from "./finish/final-check.ts";
import { planScaleUp } from "./scale-up/scale-up.ts";
import { finishDrainOnly } from "./finish/drain-only.ts";
import { awaitLocalData } from "./scale-down/local-data.ts";
import { notifyIfBlocked, notifyStarted } from "./notifications.ts";
import { planParking } from "./autoscaler/parking.ts";
import { updateOperation, type PoolContext } from "./pool-context.ts";
import { setProgress as reportProgress } from "./progress.ts";
import { QuotaTracker } from "./scale-up/quota.ts";
import { beginRemovals, reconcileRemovals } from "./scale-down/removal.ts";
import { isUp, type Server } from "./pool-members.ts";
import type { Snapshot } from "./snapshot.ts";
import { syncTargetToLiveSize } from "./autoscaler/size-range.ts";
import { awaitServersWithoutNode, powerOffUnreachable } from "./scale-down/unreachable-nodes.ts";
import { planSoak, type SoakStatus } from "./gates/soak.ts";
import { awaitStalledPool } from "./stall.ts";
import { evaluateGate, checkBootWindow, finishCanary } from "./gates/gates.ts";
import { pickSurplus } from "./scale-down/surplus.ts";

/** Half of it is left for a replacement to be created. */
const EVICTION_STEP_MS = 120_000;

interface PoolStep extends RollingPool {
  readonly newNodesInService: boolean;
}

const isActing = ({ plan }: PoolContext): boolean =>
  plan.actions.length + plan.journalWrites.size + plan.state.actionsInFlight.size > 0;
const isIdle = (pool: PoolContext): boolean => !isActing(pool) && pool.plan.wakeAt === Infinity && !pool.plan.failure;

function phaseOf(pool: PoolContext, report: DrainReport, soak: SoakStatus): Phase {
  const { bounds, membership, operation, plan } = pool;
  const moving = report.healthyPods === 0 ? "canary" : "draining";
  if (soak === "running") return "soaking";
  if (report.isCanarySoaking || (report.inFlight > 0 && membership.leaving.length > 0)) return moving;
  if (report.drains.some(({ pods }) => pods.length > 0)) return moving;
  if (membership.removing.length + operation.removals.length > 0) return "removing";
  if (bounds.booting === 0 && !checkBootWindow(pool)) return "waiting";
  if (bounds.proven < bounds.size) return "booting";
  if (membership.leaving.length === 0) return "finishing";
  if (report.drained.length < membership.leaving.length) return moving;
  if (plan.state.goal.drainOnly) return "finishing";
  return soak === "due" ? "soaking" : "removing";
}

const pausedPhaseOf = ({ operation }: PoolContext): Phase => (operation.canary === "due" ? "canary" : "paused");

/** The last old nodes are the way back that needs no boot. One will do, where the others' places are wanted. */
function withoutLastOldNodes(
  pool: PoolContext,
  report: DrainReport,
  servers: readonly Server[],
  needsSurgeRoom: boolean,
): readonly Server[] {
  const isRollbackTarget = (server: Server): boolean => server.established && isUp(server);
  const going = servers.filter(isRollbackTarget);
  if (
    report.mustRemoveNow ||
    going.length === 0 ||
    going.length < pool.membership.leaving.filter(isRollbackTarget).length
  )
    return servers;
  if (runFinalCheck({ snapshot: pool.snapshot, nodeSets: report.nodeSets }, pool)) return servers;
  const kept = new Set(needsSurgeRoom ? going.slice(-1) : going);
  return servers.filter((server) => !kept.has(server));
}

function removeDrained(pool: PoolContext, report: DrainReport, soak: SoakStatus, isQuiet: boolean): void {
  if (report.newNodesFailing || pool.plan.failure) return;
  const idle = report.drained.filter((server) => awaitDeregistration(pool, server));
  if (pool.plan.state.goal.drainOnly) {
    if (isQuiet && idle.length === pool.membership.leaving.length) finishDrainOnly(pool);
    return;
  }
  const isReleased = (server: Server): boolean =>
    soak === "over" || report.mustRemoveNow || !isUp(server) || !server.established;
  // Where no new server waits for their place, drained ones stay until the rest are, as a way back.
  const needsSurgeRoom = pool.bounds.unrequested > 0 || pool.bounds.headroom < 0;
  const wholeGroupsOnly = !needsSurgeRoom && !report.mustRemoveNow && (!isQuiet || idle.length < report.drained.length);
  const servers = withoutLastOldNodes(pool, report, idle.filter(isReleased), needsSurgeRoom);
  if (!pool.plan.hasFailed()) beginRemovals(pool, servers, wholeGroupsOnly);
}

/** So that a run that takes over can tell our moves from what others have deployed since. */
function journalEvictions(pool: PoolContext): void {
  const { now } = pool.snapshot;
  const isCovered = (pool.operation.evictingUntil ?? 0) >= now + EVICTION_STEP_MS / 2;
  if (isCovered || !pool.plan.actions.some(({ kind }) => kind === "evict" || kind === "releasePod")) return;
  updateOperation(pool, () => ({ evictingUntil: now + EVICTION_STEP_MS }));
}

/** No deploy reaches a released pod, so none is left released through a wait that may last for days. */
function planSurgeCleanup({ pool, gate }: PoolStep, report: DrainReport): boolean {
  const draining = gate === "held" ? [] : report.drains.map(({ server }) => server.node.name);
  return undoSurges(pool, new Set(draining));
}

function planDeadlines(pool: PoolContext, report: DrainReport, soak: SoakStatus, isQuiet: boolean): void {
  const isPaused =
    pool.bounds.booting > 0 || soak === "running" || report.isCanarySoaking || pool.membership.removing.length > 0;
  awaitDrains(pool, report.drains, { isPaused, isRecovering: report.inFlight > 0 });
  awaitServersWithoutNode(pool);
  awaitLocalData(pool, isQuiet && !isPaused);
}

function planAfterDrains(step: PoolStep, report: DrainReport): void {
  const { pool, newNodesInService, gate } = step;
  const { bounds } = pool;
  const hasNoSurges = planSurgeCleanup(step, report);
  if (gate === "held") return reportProgress(pool, pausedPhaseOf(pool), report.drained.length);
  const isQuiet = report.noPodsMoving && bounds.booting === 0 && !isActing(pool);
  if (gate === "canary" && hasNoSurges && (isQuiet || report.healthyPods !== 0)) finishCanary(pool);
  const soak = gate === "canary" ? "due" : planSoak(pool, report, isQuiet);
  planDeadlines(pool, report, soak, isQuiet);
  powerOffUnreachable(pool);
  journalEvictions(pool);
  removeDrained(pool, report, soak, isQuiet);
  reportProgress(pool, phaseOf(pool, report, soak), report.drained.length);
  if (newNodesInService && hasNoSurges) closeIfDone(pool, report);
}

function closeIfDone(pool: PoolContext, report: DrainReport): void {
  const { membership, operation, snapshot, plan } = pool;
  const oldLeft = membership.leaving.length + membership.removing.length + operation.removals.length;
  if (report.newNodesFailing || isActing(pool) || plan.hasFailed() || oldLeft + report.inFlight > 0) return;
  if (runFinalCheck({ snapshot, nodeSets: report.nodeSets }, pool)) beginClosing(pool);
}

function ensureSurplusSelected(pool: PoolContext): boolean {
  const picked = pickSurplus(pool);
  if (picked.length > 0) updateOperation(pool, ({ surplus }) => ({ surplus: [...surplus, ...picked] }));
  return picked.length > 0;
}

/** Returns the next `easedAt`. */
export function planRollingUpdate(
  snapshot: Snapshot,
  pools: readonly PoolContext[],
  moving: readonly PoolContext[],
): number | undefined {
  const quota = new QuotaTracker(snapshot.cloud.quota, pools);
  // A request that is under way has the first claim on the quota.
  const hasRequestInFlight = ({ plan, operation }: PoolContext): number =>
    Number(plan.state.actionsInFlight.has(groupKey(operation.target?.group ?? "")));
  const steps = moving
    .filter((pool) => !syncTargetToLiveSize(pool) && !ensureSurplusSelected(pool))
    .sort((a, b) => hasRequestInFlight(b) - hasRequestInFlight(a))
    .map((pool): PoolStep => {
      reconcileRemovals(pool);
      const leash = evaluateGate(pool);
      const growth = leash === "held" || !checkBootWindow(pool) ? "resting" : planScaleUp(pool, quota);
      const { complete, becameUnready } = planNewNodes(pool);
      return { pool, scaleUp: growth, gate: leash, becameUnready, newNodesInService: complete };
    });
  const { reports, taintsRelaxedAtCount } = planDrains(snapshot, pools, steps);
  const reported = steps.flatMap((step) => {
    const report = reports.get(step.pool);
    return report ? [{ step, report }] : [];
  });
  for (const { step, report } of reported) planAfterDrains(step, report);
  const held = new Set(steps.filter(({ gate }) => gate === "held").map(({ pool }) => pool));
  const othersAreBusy = held.size > 0 || !pools.every(isIdle);
  for (const { step, report } of reported.filter(({ step: { pool } }) => isIdle(pool) && !held.has(pool))) {
    awaitStalledPool(step.pool, { growth: step.scaleUp, report, quota, othersAreBusy });
  }
  for (const { step, report } of reported) {
    const { pool } = step;
    notifyStarted(pool);
    if (!held.has(pool)) notifyIfBlocked(pool);
    planParking(pool, report.noPodsMoving && pool.bounds.booting === 0);
  }
  return taintsRelaxedAtCount;
}
