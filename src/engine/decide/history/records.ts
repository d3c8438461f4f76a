/** Turns an operation that ends into a record of the pool's history, and keeps that history bounded. */
import type { Journal, OpenRecord, Operation, RolloutRecord } from "../../journal.ts";
import { isSameTemplate } from "../../model/generation.ts";

const MAX_NEW_GENERATIONS = 20;
const MAX_OTHER_ROLLOUTS = 5;
const MAX_CAUSE_LENGTH = 1000;

/** A resize, a repair and a change of labels all stay within one generation. */
export const changesGeneration = ({ from, to }: Pick<RolloutRecord, "from" | "to">): boolean => from?.hash !== to?.hash;

/** An operation that an earlier release began has no record, so one is made up of what its journal tells. */
export const openRecordOf = ({ settled }: Journal, { record, id, startedAt }: Operation): OpenRecord =>
  record ?? { id, startedAt, from: settled, by: [], runs: 1, podsMoved: 0, podsMovedBefore: 0, removedBefore: 0 };

/** The rollout that brought the present generation is always kept, however many have failed since. */
function bounded(history: readonly RolloutRecord[]): RolloutRecord[] {
  const generations = history.filter(changesGeneration);
  const kept = new Set([
    generations.findLast(({ outcome }) => outcome === "completed"),
    ...generations.slice(-MAX_NEW_GENERATIONS),
    ...history.filter((record) => !changesGeneration(record)).slice(-MAX_OTHER_ROLLOUTS),
  ]);
  return history.filter((record) => kept.has(record));
}

function resultOf(open: OpenRecord, operation: Operation): Omit<RolloutRecord, "id" | "startedAt" | "endedAt"> {
  const { rollback, target, stage } = operation;
  if (!rollback) return { outcome: stage === "closing" ? "completed" : "superseded", from: open.from, to: target };
  const { cause, reason } = open.failure ?? rollback;
  return { outcome: "rolledBack", from: target, to: rollback.from, cause: cause?.slice(0, MAX_CAUSE_LENGTH), reason };
}

/** Returns the pool's history with the end of this operation. One that has changed nothing leaves no record. */
export function historyAfter(journal: Journal, operation: Operation, now: number): Journal["history"] {
  const open = openRecordOf(journal, operation);
  const result = resultOf(open, operation);
  if (!operation.changesServers && isSameTemplate(result.from, result.to)) return journal.history;
  const { id, startedAt, by, approvedBy, abortedBy, runs, podsMoved } = open;
  const record = {
    id,
    startedAt: new Date(startedAt).toISOString(),
    endedAt: new Date(now).toISOString(),
    ...result,
    by,
    approvedBy,
    abortedBy,
    runs,
    podsMoved,
    nodesAdded: operation.added,
    nodesRemoved: operation.removed - open.removedBefore,
  };
  return bounded([...(journal.history ?? []), record]);
}
