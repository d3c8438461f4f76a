/** After a failure, the diagnostics are saved, and then the pool rolls back or stops. */
import { asApplyGoal } from "../../goal.ts";
import type { Journal, Template } from "../../journal.ts";
import { leavingTaintOf, nodeStateOf } from "../../model/node-state.ts";
import { revertOperation } from "../preflight/operation.ts";
import { keepInService } from "../scale-down/leaving-nodes.ts";
import { hasNodeLocalDiscardedVolumes } from "../drain/volume-claims.ts";
import { stopMakingRoom } from "../drain/make-room.ts";
import { undoSurges } from "../drain/singleton-surge.ts";
import { ensureHooksPassed } from "../hooks.ts";
import { hasRequestFromEarlierRun } from "../scale-up/pending-requests.ts";
import { notify } from "../notifications.ts";
import { type PoolContext, ensureNodeState, buildPoolContext } from "../pool-context.ts";
import { setProgress } from "../progress.ts";
import { isDrainStarted, nodeNames } from "../pool-members.ts";
import { atLiveSize, releaseControllers } from "../autoscaler/size-range.ts";
import type { Failure } from "../snapshot.ts";

const MAX_FAILURES_KEPT = 10;
const MAX_CAUSE_LENGTH = 500;

/** Returns the failure's message with the location of its diagnostics, or undefined while they are being saved. */
function ensureDiagnosticsSaved({ plan }: PoolContext, failure: Failure): string | undefined {
  if (!failure.diagnosticTargets) return failure.message;
  const key = `diagnostics ${failure.operationId}`;
  const result = plan.state.results.get(key);
  if (result?.ok) return `${failure.message}\nConditions, events and console logs are saved in ${result.text ?? ""}`;
  if (result) return `${failure.message}\nThe diagnostics could not be saved: ${result.message}`;
  plan.act({ kind: "saveDiagnostics", key, description: "saving the diagnostics", failure });
  return undefined;
}

function canRollBack({ operation, journal: { settled }, membership: { target } }: PoolContext): boolean {
  // Nothing says that the update hooks can also go back.
  if (operation.target?.inPlace?.method === "hook" && !operation.replacing?.length) return false;
  // A restart or a rebuild with the same image leaves nothing to go back to.
  if (operation.due && operation.target?.imageId === settled?.imageId) return false;
  if (!target || target.name !== settled?.group) return true;
  // Undoing a growth that the driver cannot shrink by name would replace every node.
  return target.can.removeByName || target.size <= (settled.range ? operation.startSize : settled.size);
}

function shouldRollBack(pool: PoolContext, { response }: Failure): boolean {
  const { operation, spec } = pool;
  if (operation.rollback || operation.stage === "closing" || response === "stop") return false;
  return (response !== "configured" || spec.rollout.onFailure !== "pause") && canRollBack(pool);
}

/** What was rebuilt in place is rebuilt again, and a control plane stays one, even if the last config said neither. */
function rollbackTemplate({ journal, operation, snapshot }: PoolContext): Template | undefined {
  const { settled } = journal;
  const { inPlace, controlPlane } = operation.target ?? {};
  const kept = { ...(inPlace && { inPlace }), ...(controlPlane && { controlPlane }) };
  return settled && atLiveSize(snapshot, journal, { ...settled, ...kept });
}

/** Returns why a rollback would give up the new servers and then fail to boot replacements for the removed old ones. */
function rollbackBlockedReason(pool: PoolContext): string | undefined {
  const { snapshot, plan, journal, operation } = pool;
  const blockedReason = asApplyGoal(plan.state.goal)?.rollbackBlockedReason;
  if (blockedReason === undefined) return undefined;
  const back = revertOperation(snapshot, journal, operation, { template: rollbackTemplate(pool) });
  return buildPoolContext(snapshot, plan, back, back.operation).bounds.unrequested > 0 ? blockedReason : undefined;
}

/**
 * Leaves the cluster safe to run unattended. Draining nodes stay cordoned for the next run, with two exceptions. They
 * return to service if no rollback is possible, since they are all that is left of the working generation, or if a
 * replica can run nowhere else.
 */
function cleanUpBeforeStop(pool: PoolContext, isRollbackBlocked: boolean): void {
  const { membership, snapshot } = pool;
  undoSurges(pool, new Set());
  stopMakingRoom(pool);
  if (pool.operation.changesServers) releaseControllers(pool);
  const interrupted = membership.leaving.filter(
    (server) =>
      ["preDrain", "restoring"].includes(server.nodeState?.step ?? "") ||
      (isDrainStarted(server) && (isRollbackBlocked || hasNodeLocalDiscardedVolumes(pool, server))),
  );
  for (const server of interrupted) keepInService(pool, server, "soft");
  for (const node of snapshot.cluster.nodes.values()) {
    const nodeState = nodeStateOf(node);
    if (nodeState?.pool !== pool.name || nodeState.step !== "fenced" || leavingTaintOf(node) !== "hard") continue;
    ensureNodeState(pool, node, {
      step: "fenced",
      was: nodeState.was,
      cordon: nodeState.cordoned ?? false,
      leavingTaint: "soft",
    });
  }
}

/** Records the failure in the journal, so that a later plan can warn that this image has failed here before. */
function withFailure(
  { journal, operation, hasNewTemplate, snapshot }: PoolContext,
  { message, diagnosticTargets }: Failure,
): Journal {
  if (!diagnosticTargets || !hasNewTemplate || !operation.target) return journal;
  const { imageId } = operation.target;
  const others = journal.failures?.filter((failure) => failure.imageId !== imageId) ?? [];
  const latest = { imageId, at: new Date(snapshot.now).toISOString(), cause: message.slice(0, MAX_CAUSE_LENGTH) };
  return { ...journal, failures: [...others, latest].slice(-MAX_FAILURES_KEPT) };
}

function describeStop({ operation }: PoolContext, message: string, blockedReason: string | undefined): string {
  const cause = operation.rollback?.cause;
  if (cause !== undefined) return `${cause}\nThe rollback then stopped. ${message}`;
  if (blockedReason === undefined) return message;
  const advice = "Restore the old config once it can boot, or give another that works.";
  return `${message}\nThere is no way back, as ${blockedReason}, so the pool keeps the servers that it has. ${advice}`;
}

export function planFailure(pool: PoolContext, failure: Failure): void {
  const { plan, snapshot } = pool;
  // This run has seen its own request for servers to its end, so the next need not wait for them.
  const operation = hasRequestFromEarlierRun(pool) ? pool.operation : { ...pool.operation, serverRequest: undefined };
  const journal = { ...withFailure(pool, failure), held: undefined };
  setProgress(pool, "stopping");
  const message = ensureDiagnosticsSaved(pool, failure);
  // Hooks and cloud requests that are under way must not overlap those that undo them.
  if (message === undefined || plan.state.actionsInFlight.size > 0) return;
  const wantsRollback = shouldRollBack(pool, failure);
  const blockedReason = wantsRollback ? rollbackBlockedReason(pool) : undefined;
  if (wantsRollback && blockedReason === undefined) {
    const { reason } = failure;
    const back = revertOperation(snapshot, journal, operation, { template: rollbackTemplate(pool), cause: message });
    const rollback = { ...back.operation.rollback, reason };
    plan.warn(reason, `Rolling back. ${failure.message}`);
    plan.rollbackCause = { reason, message: failure.message };
    plan.journalWrites.set(pool.name, { ...back, operation: { ...back.operation, rollback } });
    return;
  }
  cleanUpBeforeStop(pool, blockedReason !== undefined);
  const { reason } = failure;
  const full = describeStop(pool, message, blockedReason);
  if (plan.actions.length > 0 || !ensureHooksPassed(pool, "rolloutFailed", { reason: full, reasonCode: reason }))
    return;
  if (!notify(pool, "failed", { reason, message: `The rollout of pool ${pool.name} has stopped. ${full}` })) return;
  const stopped = { ...journal, operation: { ...operation, stopped: true } };
  plan.journalWrites.set(pool.name, stopped);
  // A stopped rollout keeps its progress, so the next run always goes on with it.
  const { next = "rerun" } = failure;
  plan.outcome = {
    kind: "stopped",
    reason,
    next,
    message: full,
    journal: stopped,
    nodes: nodeNames(snapshot, stopped),
  };
}
