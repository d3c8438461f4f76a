/** The last stage clears the node states, deletes unused groups, and records the result in the journal. */
import { knownReason } from "../../../lib/reasons.ts";
import { type Outcome, traitsOf } from "../../goal.ts";
import type { Journal, OperationSummary } from "../../journal.ts";
import { nodeStateOf } from "../../model/node-state.ts";
import { cloudForPool, type Group } from "../../model/cloud.ts";
import { withSettled } from "../../model/image-drift.ts";
import { groupKey } from "../actions.ts";
import { currentRecord } from "../history/open-record.ts";
import { historyAfter } from "../history/records.ts";
import { ensureHooksPassed } from "../hooks.ts";
import { hasRequestFromEarlierRun } from "../scale-up/pending-requests.ts";
import { ensureMinSizeRestored } from "../autoscaler/min-size.ts";
import { notify } from "../notifications.ts";
import { type PoolContext, ensureNodeState } from "../pool-context.ts";
import { setProgress } from "../progress.ts";
import { nodeNames } from "../pool-members.ts";
import { finalRange, ensureControllersRestored } from "../autoscaler/size-range.ts";
import { asSentence } from "../../../lib/text.ts";
import { imageNameOf } from "../../model/template-image.ts";

/** An empty group costs nothing, so one that is slow to go does not hold up the run. */
const GROUP_DELETE_TIMEOUT_MS = 20_000;
const MAX_DELETED_GROUPS_KEPT = 20;

/** A rebooted group still boots what its servers run, so it can serve the same config without `inPlace`. */
function recordUpdateInPlace({ journal, operation, hasNewTemplate }: PoolContext): Partial<Journal> {
  const { target, due, startedAt } = operation;
  if (!target?.inPlace || !(due ?? hasNewTemplate)) return {};
  const { generations } = target.inPlace.method === "reboot" ? withSettled(journal, target) : journal;
  return { generations, updatedAt: startedAt };
}

export function beginClosing(pool: PoolContext): void {
  if (hasRequestFromEarlierRun(pool)) return;
  const { name, plan, journal, operation, membership } = pool;
  const { target } = operation;
  const left = journal.settled?.group === target?.group ? journal.spare : journal.settled?.group;
  const isRolledBackGroup = operation.rollback !== undefined && left === operation.previous?.group;
  const added = membership.staying.filter(({ established }) => !established).length;
  plan.journalWrites.set(name, {
    ...journal,
    ...recordUpdateInPlace(pool),
    settled: target,
    spare: target && left !== target.group && !isRolledBackGroup ? left : undefined,
    operation: {
      ...operation,
      stage: "closing",
      added,
      offer: finalRange(journal, operation),
      established: membership.staying.map(({ member }) => member.id),
    },
  });
}

/** Removes this pool's state annotations from all nodes, even those of other pools. Returns true once none is left. */
export function clearNodeStates(pool: PoolContext): boolean {
  let areAllCleared = true;
  for (const node of pool.snapshot.cluster.nodes.values()) {
    if (nodeStateOf(node)?.pool === pool.name && !ensureNodeState(pool, node, {})) areAllCleared = false;
  }
  return areAllCleared;
}

function ensureGroupDeleted({ plan, operation }: PoolContext, group: Group): boolean {
  const key = groupKey(group.name);
  const error = plan.errorOf(key);
  const description = `the cloud to delete the empty node group ${group.name}`;
  const isOverdue = plan.wait({
    reason: "ServerDeleting",
    key,
    limitMs: GROUP_DELETE_TIMEOUT_MS,
    describe: () => description,
  });
  if (error !== undefined || isOverdue || operation.lingering?.includes(group.name)) {
    const why = asSentence(error ?? group.statusReason ?? "the cloud is still deleting it");
    plan.warn(
      "CleanupIncomplete",
      `Node group ${group.name} is empty, but not yet deleted: ${why} It blocks no later rollout.`,
    );
    return true;
  }
  if (group.status !== "deleting") plan.act({ kind: "delete", key, description, group });
  return false;
}

function summaryOf(pool: PoolContext): OperationSummary {
  const { operation, snapshot } = pool;
  const { podsMoved, runs } = currentRecord(pool);
  const { startedAt, rollback } = operation;
  return {
    outcome: rollback ? "rolledBack" : "completed",
    startedAt: new Date(startedAt).toISOString(),
    seconds: Math.round((snapshot.now - startedAt) / 1000),
    fromGeneration: operation.previous?.group,
    toGeneration: operation.target?.group,
    nodesAdded: operation.added ?? 0,
    nodesRemoved: operation.removed,
    podsMoved,
    runs,
    cause: rollback?.cause,
  };
}

/** A timing that this rollout did not measure keeps its value from the last one. */
function lessonsOf({ journal, operation, plan }: PoolContext): Pick<Journal, "timings" | "failures"> {
  const { workloads, ...times } = plan.state.timings.read();
  const measured = Object.fromEntries(Object.entries<number | undefined>(times).filter(([, ms]) => ms !== undefined));
  const kept = Object.keys(workloads).length > 0 ? workloads : (journal.timings?.workloads ?? {});
  return {
    timings: { ...journal.timings, ...measured, workloads: kept },
    failures: journal.failures?.filter(({ imageId }) => imageId !== operation.target?.imageId),
  };
}

function deletedGroupsOf({ journal, operation, snapshot: { cloud }, name }: PoolContext): Journal["deletedGroups"] {
  if (!cloudForPool(cloud, name).defaults.naming?.isSingleUse) return undefined;
  const deleted = journal.generations
    .map(({ group }) => group)
    .filter((group) => group !== operation.target?.group && !cloud.groups.has(group));
  return [...(journal.deletedGroups ?? []), ...deleted].slice(-MAX_DELETED_GROUPS_KEPT);
}

function finalJournal(pool: PoolContext): Journal | undefined {
  const { journal, operation, snapshot } = pool;
  if (!operation.target) return undefined;
  const exists = (group: string | undefined): boolean => snapshot.cloud.groups.has(group ?? "");
  return {
    ...journal,
    generations: journal.generations.filter(({ group }) => group === operation.target?.group || exists(group)),
    deletedGroups: deletedGroupsOf(pool),
    spare: exists(journal.spare) ? journal.spare : undefined,
    operation: undefined,
    last: operation.changesServers ? summaryOf(pool) : journal.last,
    history: historyAfter(journal, { ...operation, record: currentRecord(pool) }, snapshot.now),
    ...(operation.changesServers && !operation.rollback && lessonsOf(pool)),
  };
}

function outcomeOf({ operation: { rollback, target }, snapshot }: PoolContext, journal: Journal | undefined): Outcome {
  const nodes = nodeNames(snapshot, journal);
  if (rollback?.cause === undefined) return { kind: "done", journal, nodes };
  const result = target ? `The pool was rolled back to ${target.group}.` : "Its new servers were removed.";
  const reason = knownReason(rollback.reason) ?? "RolledBack";
  return { kind: "rolledBack", reason, message: `${rollback.cause}\n${result}`, journal, nodes };
}

export function planClosing(pool: PoolContext): void {
  const { plan, journal, operation, membership } = pool;
  setProgress(pool, "finishing");
  const areNodeStatesCleared = clearNodeStates(pool);
  // An autoscaler must learn of its new group before the old one is deleted.
  if (!ensureMinSizeRestored(pool) || !ensureControllersRestored(pool)) return;
  const unusedGroups = membership.groups.filter(
    (group) =>
      group !== membership.target &&
      (group.name !== journal.spare || group.status === "deleting") &&
      group.can.delete &&
      traitsOf(plan.state.goal).managesServers,
  );
  const deletions = unusedGroups.map((group) => ensureGroupDeleted(pool, group));
  if (deletions.includes(false) || !areNodeStatesCleared) return;
  const final = finalJournal(pool);
  const outcome = outcomeOf(pool, final);
  const failure =
    outcome.kind === "rolledBack" ? { reason: operation.rollback?.cause, reasonCode: outcome.reason } : undefined;
  if (!ensureHooksPassed(pool, failure ? "rolloutFailed" : "postRollout", failure)) return;
  const isNotified =
    "message" in outcome
      ? notify(pool, "failed", {
          reason: outcome.reason,
          message: `The rollout of pool ${pool.name} failed. ${outcome.message}`,
        })
      : notify(
          pool,
          "finished",
          `Pool ${pool.name} ${operation.target ? `now runs image ${imageNameOf(operation.target)}` : "is deleted"}.`,
        );
  if (!isNotified) return;
  plan.journalWrites.set(pool.name, final);
  plan.outcome = outcome;
}

/** Ends a drain whose servers somebody else deletes. The nodes keep their cordon, and the annotation that owns it. */
export function finishDrainGoal(pool: PoolContext): void {
  const { plan, membership, operation } = pool;
  const keyOf = (group: string): string => `confirm ${operation.id} ${group}`;
  const unconfirmed = membership.groups.filter(({ name }) => !plan.isDone(keyOf(name)));
  for (const group of unconfirmed) {
    plan.act({ kind: "confirm", key: keyOf(group.name), description: "confirming that the nodes are drained", group });
  }
  if (unconfirmed.length > 0 || !ensureHooksPassed(pool, "postRollout")) return;
  plan.journalWrites.set(pool.name, undefined);
  plan.outcome = {
    kind: "done",
    journal: undefined,
    nodes: membership.leaving.flatMap(({ node }) => node?.name ?? []),
  };
}
