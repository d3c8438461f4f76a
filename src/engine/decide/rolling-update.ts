/** Plans the stage in which servers are added, drained and removed. */
import { type Phase, traitsOf } from "../goal.ts";
import { groupKey } from "./actions.ts";
import { planNewNodes } from "./readiness/new-nodes.ts";
import { awaitDeregistration } from "./scale-down/load-balancers.ts";
import { beginClosing, finishDrainGoal } from "./finish/closing.ts";
import { awaitDrains } from "./drain/timeouts.ts";
import { type DrainReport, planDrains } from "./drain/drain.ts";
import { renewMissedCordon } from "./drain/missed-cordons.ts";
import type { RollingPool } from "./drain/pool-drain-state.ts";
import { undoSurges } from "./drain/singleton-surge.ts";
import { runFinalCheck } from "./finish/final-check.ts";
import { planScaleUp } from "./scale-up/scale-up.ts";
import { awaitLocalData } from "./scale-down/local-data.ts";
import { awaitLockedServers } from "./scale-down/locked-servers.ts";
import { notifyIfBlocked, notifyStarted } from "./notifications.ts";
import { planParking } from "./autoscaler/parking.ts";
import { updateOperation, type PoolContext } from "./pool-context.ts";
import { undeletableGroupErrors } from "./preflight/cloud-checks.ts";
import { setProgress } from "./progress.ts";
import { QuotaTracker } from "./scale-up/quota.ts";
import { beginRemovals, reconcileRemovals } from "./scale-down/removal.ts";
import { isDrainStarted, isUp, type Server } from "./pool-members.ts";
import type { Snapshot } from "./snapshot.ts";
import { syncTargetToLiveSize } from "./autoscaler/size-range.ts";
import { awaitServersWithoutNode, powerOffUnreachable } from "./scale-down/unreachable-nodes.ts";
import { planSoak } from "./gates/soak.ts";
import type { SoakStatus } from "./gates/soak-status.ts";
import { clearEndedHold, hasNothingToWatch, holdToReturnAt, returnHeld } from "./gates/holds.ts";
import { planZones } from "./gates/zones.ts";
import { awaitStalledPool } from "./stall.ts";
import { evaluateGate, checkBootWindow, finishCanary } from "./gates/gates.ts";
import { withRoomToLoseOneMore } from "./scale-down/spare-nodes.ts";
import { pickSurplus } from "./scale-down/surplus.ts";

/**
 * `evictingUntil` is set this far ahead, and renewed when less than half is left. The journal is therefore written at
 * most once a minute, and a controller still has a minute to create the last evicted pod's replacement.
 */
const EVICTION_STEP_MS = 120_000;

interface PoolStep extends RollingPool {
  readonly newNodesInService: boolean;
}

/** Where a pool stands once its drains are planned. */
interface DrainedPool extends PoolStep {
  readonly report: DrainReport;
  /** No pod is released from its ReplicaSet, and no Deployment is scaled up for its move. */
  readonly hasNoSurges: boolean;
  /** Every pod that can move has moved and recovered, and no server is booting. */
  readonly isQuiet: boolean;
  readonly soak: SoakStatus;
}

const isActing = ({ plan }: PoolContext): boolean =>
  plan.actions.length + plan.journalWrites.size + plan.state.actionsInFlight.size > 0;
const isIdle = (pool: PoolContext): boolean => !isActing(pool) && pool.plan.wakeAt === Infinity && !pool.plan.failure;

/** Also records the wait for a maintenance window, if a closed one is all that keeps servers from booting. */
function choosePhase(pool: PoolContext, report: DrainReport, soak: SoakStatus): Phase {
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
  if (!traitsOf(plan.state.goal).managesServers) return "finishing";
  return soak === "due" ? "soaking" : "removing";
}

const pausedPhaseOf = ({ operation }: PoolContext): Phase => (operation.canary === "due" ? "canary" : "paused");

/**
 * Keeps the last old nodes until the final check passes, since they allow a rollback without a boot. Only one is kept
 * if the surge needs the room.
 */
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

function removeDrainedServers({ pool, report, soak, isQuiet }: DrainedPool): void {
  if (report.newNodesFailing || pool.plan.failure) return;
  const idle: Server[] = [];
  for (const server of report.drained) if (awaitDeregistration(pool, server)) idle.push(server);
  if (pool.plan.state.goal.kind === "drain") {
    if (isQuiet && idle.length === pool.membership.leaving.length) finishDrainGoal(pool);
    return;
  }
  const isReleased = (server: Server): boolean =>
    soak === "over" || report.mustRemoveNow || !isUp(server) || !server.established;
  // Unless a new server needs their room in the surge, drained servers stay for a rollback until all are drained.
  const needsSurgeRoom = pool.bounds.unrequested > 0 || pool.bounds.headroom < 0;
  const wholeGroupsOnly = !needsSurgeRoom && !report.mustRemoveNow && (!isQuiet || idle.length < report.drained.length);
  const spare = withRoomToLoseOneMore(pool, report, idle.filter(isReleased));
  const servers = withoutLastOldNodes(pool, report, spare, needsSurgeRoom);
  if (!pool.plan.hasFailed()) beginRemovals(pool, servers, wholeGroupsOnly);
}

/** Journals until when pods are evicted, so that a later run can tell those moves from what others have deployed. */
function journalEvictions({ pool }: DrainedPool): void {
  const { now } = pool.snapshot;
  const { actions } = pool.plan;
  const { evictingUntil = 0 } = pool.operation;
  if (evictingUntil >= now + EVICTION_STEP_MS / 2) return;
  const others = actions.filter(({ kind }) => kind !== "evict" && kind !== "releasePod");
  // A StatefulSet replaces a pod only once it is gone, and the pods of a server that is off go with no eviction.
  const isLosingPods = (server: Server): boolean =>
    isDrainStarted(server) && server.load.movable.keys().some(({ deletionDeadline }) => deletionDeadline !== undefined);
  if (others.length === actions.length && !pool.membership.leaving.some(isLosingPods)) return;
  updateOperation(pool, () => ({ evictingUntil: now + EVICTION_STEP_MS }));
  // Actions do not wait for the journal, so the next decision sends these. A kill in between would hide their moves.
  if (evictingUntil < now) actions.splice(0, actions.length, ...others);
}

/** A Deployment no longer updates a released pod, so none stays released through a wait that may last for days. */
function planSurgeCleanup({ pool, gate }: PoolStep, report: DrainReport): boolean {
  const draining = gate === "held" ? [] : report.drains.map(({ server }) => server.node.name);
  return undoSurges(pool, new Set(draining));
}

function finishCanaryIfDone({ pool, gate, report, hasNoSurges, isQuiet }: DrainedPool): void {
  if (gate === "canary" && hasNoSurges && (isQuiet || report.healthyPods !== 0)) finishCanary(pool);
}

function renewMissedCordons({ report }: DrainedPool): void {
  for (const drain of report.drains) renewMissedCordon(drain);
}

function enforceDrainTimeouts({ pool, report, soak, isQuiet }: DrainedPool): void {
  const isPaused =
    pool.bounds.booting > 0 || soak === "running" || report.isCanarySoaking || pool.membership.removing.length > 0;
  awaitDrains(pool, report.drains, { isPaused, isRecovering: report.inFlight > 0 });
  awaitServersWithoutNode(pool);
  awaitLocalData(pool, isQuiet && !isPaused);
  awaitLockedServers(pool, isQuiet && !isPaused);
}

function powerOffUnreachableServers({ pool }: DrainedPool): void {
  powerOffUnreachable(pool);
}

function reportProgress({ pool, report, soak }: DrainedPool): void {
  setProgress(pool, choosePhase(pool, report, soak), report.drained.length);
}

function closeIfDone({ pool, report, newNodesInService, hasNoSurges }: DrainedPool): void {
  if (!newNodesInService || !hasNoSurges) return;
  const { membership, operation, snapshot, plan } = pool;
  const oldLeft = membership.leaving.length + membership.removing.length + operation.removals.length;
  if (report.newNodesFailing || isActing(pool) || plan.hasFailed() || oldLeft + report.inFlight > 0) return;
  if (runFinalCheck({ snapshot, nodeSets: report.nodeSets }, pool)) beginClosing(pool);
}

/**
 * The order is part of the behaviour, because each step sees what the earlier ones have planned. For example, a drain
 * that has just timed out fails the pool before any server is removed, and a pool closes only if no step has acted.
 */
const STEPS_AFTER_DRAINS: readonly ((pool: DrainedPool) => void)[] = [
  finishCanaryIfDone,
  renewMissedCordons,
  enforceDrainTimeouts,
  powerOffUnreachableServers,
  journalEvictions,
  removeDrainedServers,
  reportProgress,
  closeIfDone,
];

function planAfterDrains(step: PoolStep, report: DrainReport): void {
  const { pool, gate } = step;
  const hasNoSurges = planSurgeCleanup(step, report);
  if (gate === "held") return setProgress(pool, pausedPhaseOf(pool), report.drained.length);
  const isQuiet = report.noPodsMoving && pool.bounds.booting === 0 && !isActing(pool);
  const soak = gate === "canary" ? "due" : planZones({ pool, isQuiet, soak: planSoak(pool, report, isQuiet) });
  const drainedPool = { ...step, report, hasNoSurges, isQuiet, soak };
  for (const runStep of STEPS_AFTER_DRAINS) runStep(drainedPool);
}

/** Journals the servers that a shrink gives up, and returns true if it has picked any. */
function selectSurplus(pool: PoolContext): boolean {
  const picked = pickSurplus(pool);
  if (picked.length > 0) updateOperation(pool, ({ surplus }) => ({ surplus: [...surplus, ...picked] }));
  return picked.length > 0;
}

/** Returns the pools that go on. A pool whose size or surplus has just changed waits until that is journalled. */
function reconcileSizes(pools: readonly PoolContext[]): PoolContext[] {
  const unchanged: PoolContext[] = [];
  for (const pool of pools) if (!syncTargetToLiveSize(pool) && !selectSurplus(pool)) unchanged.push(pool);
  // A request that is under way has the first claim on the quota.
  const hasRequestInFlight = ({ plan, operation: { target } }: PoolContext): number =>
    Number(target !== undefined && plan.state.actionsInFlight.has(groupKey(target.group)));
  return unchanged.sort((a, b) => hasRequestInFlight(b) - hasRequestInFlight(a));
}

/** A driver may learn what the cloud cannot do only by making a group, which is still before any pod has moved. */
function failIfGroupCannotGo(pool: PoolContext): void {
  const [error] = undeletableGroupErrors(pool);
  if (error) pool.plan.fail("UnsupportedByDriver", `The rollout cannot finish: ${error.message}`, "rollback");
}

function planBeforeDrains(pool: PoolContext, moving: readonly PoolContext[], quota: QuotaTracker): PoolStep {
  failIfGroupCannotGo(pool);
  reconcileRemovals(pool);
  const gate = evaluateGate(pool, moving, quota);
  const scaleUp = gate === "held" || !checkBootWindow(pool) ? "idle" : planScaleUp(pool, quota);
  const { complete, becameUnready } = planNewNodes(pool);
  return { pool, scaleUp, gate, becameUnready, newNodesInService: complete };
}

type ReportedPool = PoolStep & { readonly report: DrainReport };

function awaitStalledPools(
  reported: readonly ReportedPool[],
  pools: readonly PoolContext[],
  quota: QuotaTracker,
): void {
  const othersAreBusy = reported.some(({ gate }) => gate === "held") || !pools.every(isIdle);
  for (const { pool, gate, scaleUp, report } of reported) {
    if (gate !== "held" && isIdle(pool)) awaitStalledPool(pool, { scaleUp, report, quota, othersAreBusy });
  }
}

function notifyParkOrReturn({ pool, gate, report }: ReportedPool): void {
  notifyStarted(pool);
  if (gate !== "held") notifyIfBlocked(pool);
  const isQuiescent = report.noPodsMoving && pool.bounds.booting === 0;
  const due = isQuiescent ? holdToReturnAt(pool) : undefined;
  const hold = due && hasNothingToWatch(pool) ? due : undefined;
  const areControllersRunning = planParking(pool, isQuiescent, hold !== undefined);
  clearEndedHold(pool);
  if (hold && areControllersRunning && !isActing(pool) && !pool.plan.failure) returnHeld(pool, pool.journal, hold);
}

/**
 * Plans the `moving` pools, one step for all of them at a time, since they share quota, workloads and capacity.
 * Returns the next snapshot's `taintsRelaxedAtCount`.
 */
export function planRollingUpdate(
  snapshot: Snapshot,
  pools: readonly PoolContext[],
  moving: readonly PoolContext[],
): number | undefined {
  const quota = new QuotaTracker(snapshot.cloud.quota, pools);
  const steps = reconcileSizes(moving).map((pool) => planBeforeDrains(pool, moving, quota));
  const { reports, taintsRelaxedAtCount } = planDrains(snapshot, pools, steps);
  const reported = steps.flatMap((step) => {
    const report = reports.get(step.pool);
    return report ? [{ ...step, report }] : [];
  });
  for (const step of reported) planAfterDrains(step, step.report);
  awaitStalledPools(reported, pools, quota);
  for (const step of reported) notifyParkOrReturn(step);
  return taintsRelaxedAtCount;
}
