/** Keeps the figures of a rollout in its journal, so that they add up over all of its runs. */
import type { Journal, OpenRecord, Operation } from "../../journal.ts";
import type { PoolContext } from "../pool-context.ts";
import type { OperationStart } from "../preflight/start.ts";
import type { Snapshot } from "../snapshot.ts";
import { historyAfter, openRecordOf } from "./records.ts";

const MAX_RUNNERS = 5;
/** The count of moved pods goes with every write of the journal, and is written for its own sake at most this often. */
const COUNT_INTERVAL_MS = 15_000;

/** A change of size or labels, and a turn back to the last applied template, go on with the same rollout. */
function isAnotherRollout(left: Operation, { kind, journal: { operation } }: OperationStart): boolean {
  if (kind !== "redirected") return kind === "fresh";
  return !operation.rollback && (left.rollback !== undefined || left.target?.hash !== operation.target?.hash);
}

function newRecord({ now }: Snapshot, { settled }: Journal, operation: Operation, isNewPool: boolean): OpenRecord {
  const isAdoption = isNewPool && settled?.hash === operation.target?.hash;
  return {
    id: operation.id,
    startedAt: now,
    from: isAdoption ? undefined : settled,
    by: [],
    runs: 0,
    podsMoved: 0,
    podsMovedBefore: 0,
    removedBefore: operation.removed,
  };
}

/** Counts the run that starts. If it leaves an unfinished rollout for another, that one goes into the history. */
export function withRunCounted(
  snapshot: Snapshot,
  before: Journal,
  start: OperationStart,
  storedAs = before.pool,
): OperationStart {
  const { now, runner, journals } = snapshot;
  const isNewPool = !journals.has(storedAs);
  const { operation } = start.journal;
  const left = before.operation;
  const goesOn = left !== undefined && !isAnotherRollout(left, start);
  const open = goesOn ? openRecordOf(before, left) : newRecord(snapshot, before, operation, isNewPool);
  const runners = [...new Set([...open.by, ...(runner === undefined ? [] : [runner])])];
  // The first runner stays in the list, because it began the rollout.
  const by = runners.toSpliced(1, Math.max(0, runners.length - MAX_RUNNERS));
  const record = { ...open, by, runs: open.runs + 1, podsMovedBefore: open.podsMoved };
  const history = left && !goesOn ? historyAfter(before, left, now) : before.history;
  return { ...start, journal: { ...start.journal, history, operation: { ...operation, record } } };
}

/** Returns the open record with all that this run has seen so far. */
export function currentRecord({ journal, operation, plan, snapshot }: PoolContext, next = operation): OpenRecord {
  const open = openRecordOf(journal, next);
  const { command, rollbackCause, state } = plan;
  const isApproved = next.approval?.granted === true && !operation.approval?.granted;
  return {
    ...open,
    podsMoved: open.podsMovedBefore + state.podsMoved,
    countedAt: snapshot.now,
    ...(isApproved && { approvedBy: command?.by }),
    ...(rollbackCause?.reason === "Aborted" && { abortedBy: command?.by }),
    ...(rollbackCause && { failure: { cause: next.rollback?.cause, reason: rollbackCause.reason } }),
  };
}

function isCountDue({ journal, operation, plan }: PoolContext): boolean {
  const { podsMoved, podsMovedBefore, startedAt, countedAt = startedAt } = openRecordOf(journal, operation);
  return podsMoved !== podsMovedBefore + plan.state.podsMoved && plan.waitUntil(countedAt + COUNT_INTERVAL_MS);
}

/** This comes last in a decision, so that its write never looks like a step of the rollout to the other steps. */
export function updateOpenRecord(pool: PoolContext): void {
  const { journalWrites } = pool.plan;
  if (!journalWrites.has(pool.name) && isCountDue(pool)) journalWrites.set(pool.name, pool.journal);
  const journal = journalWrites.get(pool.name);
  if (!journal?.operation) return;
  const record = currentRecord(pool, journal.operation);
  journalWrites.set(pool.name, { ...journal, operation: { ...journal.operation, record } });
}
