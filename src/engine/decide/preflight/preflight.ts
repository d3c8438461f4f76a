/** Takes a goal on, or refuses it with nothing changed. */
import type { ConfigFault } from "../../../lib/errors.ts";
import type { Replicas } from "../../model/index/cluster-index.ts";
import type { Journal } from "../../journal.ts";
import type { Pod } from "../../model/cluster.ts";
import { isLive } from "../../model/pods.ts";
import { clearMarks } from "../finish/closing.ts";
import { undoSurges } from "../drain/singleton-surge.ts";
import { isSkipped, workOf } from "../drain/drain-rules.ts";
import type { Plan } from "../reconcile-plan.ts";
import { type Pool, survey } from "../pool-context.ts";
import { isUp } from "../pool-members.ts";
import { releaseControllers } from "../autoscaler/size-range.ts";
import type { Snapshot } from "../snapshot.ts";
import { pickSurplus } from "../scale-down/surplus.ts";
import { earlierMoves } from "./health-baseline.ts";
import { balancerFaults } from "./load-balancer-checks.ts";
import { cloudFaults } from "./cloud-checks.ts";
import { localDataFaults, warnOfDiscardedData, warnOfUnusedNames } from "./local-data-checks.ts";
import { Findings } from "./pod-findings.ts";
import { inPlaceConflicts, machineFaults, replacementConflicts } from "./server-checks.ts";
import type { Underway } from "./operation.ts";
import { claim } from "./ownership.ts";
import { checkPod } from "./pod-checks.ts";
import { checkRoom, checkTaints, losesCapacity } from "./capacity-checks.ts";
import { type Start, start } from "./start.ts";
import { trustFaults } from "./stored-state-checks.ts";

/** The pods that have to leave. The healthy pods of a Deployment are alike, so one may stand for the rest. */
function leavingPods({ roster, snapshot, spec }: Pool, oneOfAKind: boolean): Pod[] {
  const seen = new Set<Replicas>();
  const pods: Pod[] = [];
  for (const { node } of roster.leaving.filter(isUp)) {
    for (const [pod, replicas] of snapshot.cluster.loadOf(node.name).movable) {
      const isRepeat = oneOfAKind && pod.ready && pod.owner?.kind === "Deployment";
      if ((isRepeat && seen.has(replicas)) || !isLive(pod) || isSkipped(spec.rollout, pod)) continue;
      if (isRepeat) seen.add(replicas);
      pods.push(pod);
    }
  }
  return pods;
}

/** An unfinished operation is past refusing: its own moves would look like blockers, and it may be a way back. */
function podFaults(pool: Pool, others: readonly Pool[], kind: Start["kind"]): ConfigFault[] {
  const { spec, operation, plan } = pool;
  const findings = new Findings();
  const pods = leavingPods(pool, !losesCapacity(pool));
  checkTaints(pool, findings);
  if (kind === "fresh") for (const pod of pods) checkPod(pool, pod, findings);
  if (kind === "fresh" || (kind === "redirected" && !operation.target)) {
    checkRoom(
      pool,
      others,
      pods.filter((pod) => pod.owner && !workOf(spec.rollout, pod)),
      findings,
    );
  }
  if (findings.faults.length === 0) for (const warning of findings.warnings) plan.warn(warning);
  return findings.faults;
}

/** A pod that is tied to its data has no place to land either, and the remedy for that would be the wrong one. */
function clusterFaults(pool: Pool, others: readonly Pool[], kind: Start["kind"]): ConfigFault[] {
  const lasting = [...localDataFaults(pool), ...balancerFaults(pool, others)];
  const faults = lasting.length > 0 ? lasting : podFaults(pool, others, kind);
  warnOfUnusedNames(pool);
  if (faults.length === 0) warnOfDiscardedData(pool);
  return faults;
}

function faultsOf(pool: Pool, others: readonly Pool[], kind: Start["kind"]): ConfigFault[] {
  const machine = machineFaults(pool, kind === "fresh");
  if (machine.length > 0) return machine;
  return [...cloudFaults(pool, others, kind === "fresh"), ...(pool.forced ? [] : clusterFaults(pool, others, kind))];
}

function withSurplus(snapshot: Snapshot, plan: Plan, journal: Underway): Pool {
  const pool = survey(snapshot, plan, journal, journal.operation);
  const picked = pickSurplus(pool);
  if (picked.length === 0) return pool;
  const operation = { ...journal.operation, surplus: [...journal.operation.surplus, ...picked] };
  return survey(snapshot, plan, { ...journal, operation }, operation);
}

/** The servers stay, and nothing of an unfinished operation does. */
function letGo(snapshot: Snapshot, plan: Plan, journal: Journal): void {
  const { journal: underway } = start(snapshot, journal, { shape: undefined });
  const pool = survey(snapshot, plan, underway, underway.operation);
  clearMarks(pool);
  undoSurges(pool, new Set());
  if (journal.operation?.changesServers) releaseControllers({ ...pool, operation: journal.operation });
  if (plan.actions.length > 0) return;
  if (plan.failure) plan.warn(`Some marks are left on the pool's nodes: ${plan.failure.message}`);
  plan.writes.set(pool.name, undefined);
  plan.outcome = { kind: "done", journal: undefined, nodes: [] };
}

export function admit(snapshot: Snapshot, plan: Plan, others: readonly Pool[]): void {
  const { goal } = plan.mission;
  const claimed = claim(snapshot, goal);
  if (claimed.kind !== "owned") {
    plan.outcome = claimed.kind === "refused" ? claimed : { kind: "done", journal: undefined, nodes: [] };
    return;
  }
  if (!goal.shape && goal.spec.onDelete === "retain") return letGo(snapshot, plan, claimed.journal);
  const { kind, journal } = start(snapshot, claimed.journal, goal);
  const pool = withSurplus(snapshot, plan, journal);
  if (!pool.forced && goal.spec.controlPlane?.etcd && !snapshot.etcd.has(pool.name)) return;
  const conflicts = [
    ...trustFaults(snapshot, goal, claimed.journal),
    ...inPlaceConflicts(goal, claimed.journal),
    ...replacementConflicts(snapshot, goal, claimed.journal),
  ];
  const faults = conflicts.length > 0 ? conflicts : faultsOf(pool, others, kind);
  if (faults.length > 0) {
    plan.outcome = { kind: "refused", faults };
    return;
  }
  plan.writes.set(pool.name, pool.journal);
  if (claimed.formerName !== undefined) plan.writes.set(claimed.formerName, undefined);
  if (kind === "resumed") plan.inform("Going on with the rollout that an earlier run began.");
  plan.admission = { moves: kind === "fresh" ? [] : earlierMoves(pool) };
}
