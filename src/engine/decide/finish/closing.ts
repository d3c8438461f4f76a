/** The last stage: marks and spent groups go, and the journal records what is left. */
import type { Outcome } from "../../goal.ts";
import type { Journal, Summary } from "../../journal.ts";
import { markOf } from "../../model/node-state.ts";
import type { Group } from "../../model/cloud.ts";
import { groupKey } from "../actions.ts";
import { passesHooks } from "../hooks.ts";
import { hasEarlierRequest } from "../scale-up/pending-requests.ts";
import { restoresMinSize } from "../autoscaler/min-size.ts";
import { notify } from "../notifications.ts";
import { type Pool, pose } from "../pool-context.ts";
import { report } from "../progress.ts";
import { nodeNames } from "../pool-members.ts";
import { finalRange, handsOverToControllers } from "../autoscaler/size-range.ts";
import { sentence } from "../../../lib/text.ts";

/** An empty group costs nothing, so one that is slow to go does not hold up the run. */
const DELETE_PATIENCE_MS = 20_000;

export function beginClosing(pool: Pool): void {
  if (hasEarlierRequest(pool)) return;
  const { name, plan, journal, operation, roster } = pool;
  const { target } = operation;
  const left = journal.settled?.group === target?.group ? journal.spare : journal.settled?.group;
  const isGivenUp = operation.rollback !== undefined && left === operation.previous?.group;
  const added = roster.staying.filter(({ established }) => !established).length;
  plan.writes.set(name, {
    ...journal,
    settled: target,
    spare: target && left !== target.group && !isGivenUp ? left : undefined,
    operation: {
      ...operation,
      stage: "closing",
      added,
      offer: finalRange(journal, operation),
      established: roster.staying.map(({ member }) => member.id),
    },
  });
}

/** Takes this pool's marks off all nodes, those of other pools included. True once there are none. */
export function clearMarks(pool: Pool): boolean {
  const marked = [...pool.snapshot.cluster.nodes.values()].filter((node) => markOf(node)?.pool === pool.name);
  return marked.filter((node) => !pose(pool, node, {})).length === 0;
}

function isPruned({ plan, operation }: Pool, group: Group): boolean {
  const key = groupKey(group.name);
  const error = plan.errorOf(key);
  const reason = `the cloud to delete the empty node group ${group.name}`;
  const isOverdue = plan.wait({ key, limitMs: DELETE_PATIENCE_MS, describe: () => reason });
  if (error !== undefined || isOverdue || operation.lingering?.includes(group.name)) {
    const why = sentence(error ?? group.statusReason ?? "the cloud is still deleting it");
    plan.warn(`Node group ${group.name} is empty, but not yet deleted: ${why} It blocks no later rollout.`);
    return true;
  }
  if (group.status !== "deleting") plan.act({ kind: "delete", key, reason, group });
  return false;
}

function summaryOf({ operation, snapshot, plan }: Pool): Summary {
  const { startedAt, rollback } = operation;
  return {
    outcome: rollback ? "rolledBack" : "completed",
    startedAt: new Date(startedAt).toISOString(),
    seconds: Math.round((snapshot.now - startedAt) / 1000),
    fromGeneration: operation.previous?.group,
    toGeneration: operation.target?.group,
    nodesAdded: operation.added ?? 0,
    nodesRemoved: operation.removed,
    podsMoved: plan.mission.podsMoved,
    cause: rollback?.cause,
  };
}

/** What this rollout did not get to measure stays as the last one left it. */
function lessonsOf({ journal, operation, plan }: Pool): Pick<Journal, "timings" | "failures"> {
  const { workloads, ...times } = plan.mission.stopwatch.read();
  const measured = Object.fromEntries(Object.entries<number | undefined>(times).filter(([, ms]) => ms !== undefined));
  const kept = Object.keys(workloads).length > 0 ? workloads : (journal.timings?.workloads ?? {});
  return {
    timings: { ...journal.timings, ...measured, workloads: kept },
    failures: journal.failures?.filter(({ imageId }) => imageId !== operation.target?.imageId),
  };
}

function finalJournal(pool: Pool): Journal | undefined {
  const { journal, operation, snapshot } = pool;
  if (!operation.target) return undefined;
  const exists = (group: string | undefined): boolean => snapshot.cloud.groups.has(group ?? "");
  return {
    ...journal,
    generations: journal.generations.filter(({ group }) => group === operation.target?.group || exists(group)),
    spare: exists(journal.spare) ? journal.spare : undefined,
    operation: undefined,
    last: operation.changesServers ? summaryOf(pool) : journal.last,
    ...(operation.changesServers && !operation.rollback && lessonsOf(pool)),
  };
}

function outcomeOf({ operation: { rollback, target }, snapshot }: Pool, journal: Journal | undefined): Outcome {
  const nodes = nodeNames(snapshot, journal);
  if (rollback?.cause === undefined) return { kind: "done", journal, nodes };
  const result = target ? `The pool was rolled back to ${target.group}.` : "Its new servers were removed.";
  return { kind: "rolledBack", message: `${rollback.cause}\n${result}`, journal, nodes };
}

export function planClosing(pool: Pool): void {
  const { plan, journal, operation, roster } = pool;
  report(pool, "finishing");
  const isUnmarked = clearMarks(pool);
  // An autoscaler must learn of its new group before the old one is deleted.
  if (!restoresMinSize(pool) || !handsOverToControllers(pool)) return;
  const spent = roster.groups.filter(
    (group) =>
      group !== roster.target &&
      (group.name !== journal.spare || group.status === "deleting") &&
      group.can.delete &&
      !plan.mission.goal.drainOnly,
  );
  if (spent.filter((group) => !isPruned(pool, group)).length > 0 || !isUnmarked) return;
  const cause = operation.rollback?.cause;
  if (!passesHooks(pool, cause === undefined ? "postRollout" : "rolloutFailed", { reason: cause })) return;
  const final = finalJournal(pool);
  const outcome = outcomeOf(pool, final);
  const isTold =
    "message" in outcome
      ? notify(pool, "failed", `The rollout of pool ${pool.name} failed. ${outcome.message}`)
      : notify(
          pool,
          "finished",
          `Pool ${pool.name} ${operation.target ? `now runs image ${operation.target.image}` : "is deleted"}.`,
        );
  if (!isTold) return;
  plan.writes.set(pool.name, final);
  plan.outcome = outcome;
}
