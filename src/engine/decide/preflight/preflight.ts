/** Accepts a goal, or refuses it before anything has changed. */
import { isRetainingDelete } from "../../goal.ts";
import type { FieldError } from "../../../lib/errors.ts";
import type { WorkloadPods } from "../../model/index/cluster-index.ts";
import type { Journal } from "../../journal.ts";
import { effectiveJournalFor } from "../../model/effective-journal.ts";
import type { Pod } from "../../model/cluster.ts";
import { isLive } from "../../model/pods.ts";
import { clearNodeStates } from "../finish/closing.ts";
import { undoSurges } from "../drain/singleton-surge.ts";
import { needsPlaceNow } from "../drain/drain-rules.ts";
import { isSkipped } from "../drain/pod-settings.ts";
import { holdBeforeStart, returnHeld } from "../gates/holds.ts";
import { promotionErrors, promotionHold } from "../gates/promotion.ts";
import { withRunCounted } from "../history/open-record.ts";
import type { ReconcilePlan } from "../reconcile-plan.ts";
import { type PoolContext, buildPoolContext } from "../pool-context.ts";
import { isUp } from "../pool-members.ts";
import { releaseControllers } from "../autoscaler/size-range.ts";
import type { Snapshot } from "../snapshot.ts";
import { pickSurplus } from "../scale-down/surplus.ts";
import { inferEarlierMoves } from "./health-baseline.ts";
import { checkImageDrift } from "./image-drift-checks.ts";
import { loadBalancerErrors } from "./load-balancer-checks.ts";
import { checkCloud } from "./cloud-checks.ts";
import { localDataErrors, warnOfDiscardedData, warnOfUnusedDiscardPatterns } from "./local-data-checks.ts";
import { PodFindings } from "./pod-findings.ts";
import { checkSharedVolumes } from "./shared-volume-checks.ts";
import { inPlaceConflicts, serverCheckErrors, replacementConflicts } from "./server-checks.ts";
import type { JournalWithOperation } from "./operation.ts";
import { resolveOwnership } from "./ownership.ts";
import { withPending, withPendingId } from "./pending-operation.ts";
import { checkRestarts } from "./restart-checks.ts";
import { rollbackLimitErrors } from "./rollback-limit.ts";
import { checkPod } from "./pod-checks.ts";
import { checkCapacity, checkNoExecuteTaints, losesCapacity } from "./capacity-checks.ts";
import { type OperationStart, startOperation } from "./start.ts";
import { storedStateErrors } from "./stored-state-checks.ts";
import { withUpkeep } from "./upkeep.ts";

/** Lists the pods that have to move. The healthy pods of a Deployment are alike, so one may stand for the rest. */
function leavingPods({ membership, spec }: PoolContext, onePerDeployment: boolean): Pod[] {
  const seen = new Set<WorkloadPods>();
  const pods: Pod[] = [];
  for (const { load } of membership.leaving.filter(isUp)) {
    for (const [pod, replicas] of load.movable) {
      const isRepeat = onePerDeployment && pod.ready && pod.owner?.kind === "Deployment";
      if ((isRepeat && seen.has(replicas)) || !isLive(pod) || isSkipped(spec.rollout, pod)) continue;
      if (isRepeat) seen.add(replicas);
      pods.push(pod);
    }
  }
  return pods;
}

/**
 * Most pod checks skip an unfinished operation, because its own evictions would look like blockers, and because a
 * refusal could prevent its rollback.
 */
function checkPods(pool: PoolContext, others: readonly PoolContext[], kind: OperationStart["kind"]): FieldError[] {
  const { spec, operation, plan } = pool;
  const findings = new PodFindings();
  const pods = leavingPods(pool, !losesCapacity(pool));
  checkNoExecuteTaints(pool, findings);
  if (kind === "fresh") {
    for (const pod of pods) checkPod(pool, pod, findings);
    checkSharedVolumes(pool, others, leavingPods(pool, false), findings);
    checkRestarts(pool, findings);
  }
  if (kind === "fresh" || (kind === "redirected" && !operation.target)) {
    checkCapacity(
      pool,
      others,
      pods.filter((pod) => needsPlaceNow(pool.snapshot.cluster, spec.rollout, pod)),
      findings,
    );
  }
  if (findings.errors.length === 0) for (const { reason, message } of findings.warnings) plan.warn(reason, message);
  return findings.errors;
}

/**
 * Local data is checked first. A pod that is tied to its data is unschedulable too, and that error would suggest the
 * wrong remedy.
 */
function checkCluster(pool: PoolContext, others: readonly PoolContext[], kind: OperationStart["kind"]): FieldError[] {
  const blockingErrors = [...localDataErrors(pool), ...loadBalancerErrors(pool, others)];
  const errors = blockingErrors.length > 0 ? blockingErrors : checkPods(pool, others, kind);
  warnOfUnusedDiscardPatterns(pool);
  if (errors.length === 0) warnOfDiscardedData(pool);
  return errors;
}

function runChecks(pool: PoolContext, others: readonly PoolContext[], kind: OperationStart["kind"]): FieldError[] {
  const serverErrors = [...checkImageDrift(pool), ...serverCheckErrors(pool, kind === "fresh")];
  if (serverErrors.length > 0) return serverErrors;
  return [...checkCloud(pool, others, kind === "fresh"), ...(pool.forced ? [] : checkCluster(pool, others, kind))];
}

function withSurplus(snapshot: Snapshot, plan: ReconcilePlan, journal: JournalWithOperation): PoolContext {
  const pool = buildPoolContext(snapshot, plan, journal, journal.operation);
  const picked = pickSurplus(pool);
  if (picked.length === 0) return pool;
  const operation = { ...journal.operation, surplus: [...journal.operation.surplus, ...picked] };
  return buildPoolContext(snapshot, plan, { ...journal, operation }, operation);
}

/** Keeps the servers, and undoes what an unfinished operation did to their nodes, pods and autoscalers. */
function releaseRetainedPool(snapshot: Snapshot, plan: ReconcilePlan, journal: Journal): void {
  const { journal: underway } = startOperation(snapshot, journal, plan.state.goal);
  const pool = buildPoolContext(snapshot, plan, underway, underway.operation);
  clearNodeStates(pool);
  undoSurges(pool, new Set());
  if (journal.operation?.changesServers) releaseControllers({ ...pool, operation: journal.operation });
  if (plan.actions.length > 0) return;
  if (plan.failure)
    plan.warn(
      "CleanupIncomplete",
      `Some cordons, taints or annotations are left on the pool's nodes: ${plan.failure.message}`,
    );
  plan.journalWrites.set(pool.name, undefined);
  plan.outcome = { kind: "done", journal: undefined, nodes: [] };
}

function acceptGoal(pool: PoolContext, kind: OperationStart["kind"]): void {
  const { plan, journal, operation } = pool;
  const mayStillBeHeld = kind === "resumed" && operation.stage === "moving" && plan.command?.kind !== "abort";
  plan.journalWrites.set(pool.name, { ...journal, held: mayStillBeHeld ? journal.held : undefined });
  if (kind === "resumed") plan.inform("Going on with the rollout that an earlier run began.");
  plan.preflightResult = { moves: kind === "fresh" ? [] : inferEarlierMoves(pool) };
}

function holdOrAccept(pool: PoolContext, before: Journal, kind: OperationStart["kind"]): void {
  const isFresh = kind === "fresh" && !before.operation;
  const hold = promotionHold(pool, before) ?? (isFresh ? holdBeforeStart(pool) : undefined);
  if (hold) returnHeld(pool, isFresh ? withPending(before, pool.operation) : before, hold);
  else acceptGoal(pool, kind);
}

export function runPreflight(snapshot: Snapshot, plan: ReconcilePlan, others: readonly PoolContext[]): void {
  const { goal } = plan.state;
  const claimed = resolveOwnership(snapshot, goal);
  if (claimed.kind !== "owned") {
    plan.outcome = claimed.kind === "refused" ? claimed : { kind: "done", journal: undefined, nodes: [] };
    return;
  }
  if (isRetainingDelete(goal)) return releaseRetainedPool(snapshot, plan, claimed.journal);
  const before = effectiveJournalFor(claimed.journal, snapshot.cloud, goal);
  const start = withRunCounted(snapshot, before, startOperation(snapshot, before, goal), claimed.formerName);
  const { kind } = start;
  const pool = withSurplus(snapshot, plan, withPendingId(withUpkeep(snapshot, plan, start)));
  if (!pool.forced && goal.spec.controlPlane?.etcd && !snapshot.etcd.has(pool.name)) return;
  const conflicts = [
    ...storedStateErrors(snapshot, goal, claimed.journal),
    ...inPlaceConflicts(goal, before),
    ...replacementConflicts(snapshot, goal, before),
    ...rollbackLimitErrors(pool, kind === "resumed"),
    ...promotionErrors(pool, before),
  ];
  const fieldErrors = conflicts.length > 0 ? conflicts : runChecks(pool, others, kind);
  if (fieldErrors.length > 0) {
    plan.outcome = { kind: "refused", fieldErrors };
    return;
  }
  holdOrAccept(pool, before, kind);
  if (claimed.formerName !== undefined) plan.journalWrites.set(claimed.formerName, undefined);
}
