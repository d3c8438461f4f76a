/** Chooses how a goal starts: with a new operation, the unfinished one, or that one with another target. */
import { isSameTemplate } from "../../model/generation.ts";
import { type Goal, asApplyGoal } from "../../goal.ts";
import type { Journal, Operation, Template } from "../../journal.ts";
import { nodeStateOf } from "../../model/node-state.ts";
import { atLiveSize } from "../autoscaler/size-range.ts";
import { historyAfter } from "../history/records.ts";
import type { Snapshot } from "../snapshot.ts";
import { withLostJournalBaseline } from "./health-baseline.ts";
import {
  beginOperation,
  missingServersIn,
  redirectOperation,
  resumeOperation,
  revertOperation,
  withReplacing,
  type JournalWithOperation,
} from "./operation.ts";
import { isAtRollbackLimit } from "./rollback-limit.ts";
import { withLostUpdatesDue, withoutUncheckedRemovals } from "./unfinished-steps.ts";

export interface OperationStart {
  readonly journal: JournalWithOperation;
  /** A "resumed" or "redirected" operation continues what an earlier run left. */
  readonly kind: "fresh" | "resumed" | "redirected";
}

/** If nodes have this pool's state annotation and there is no operation, the journal of an unfinished one was lost. */
function startWithoutOperation(snapshot: Snapshot, journal: Journal, template: Template | undefined): OperationStart {
  const begun = beginOperation(snapshot, journal, template);
  const hasNodeState = snapshot.cluster.nodes.values().some((node) => nodeStateOf(node)?.pool === journal.pool);
  if (!hasNodeState) return { kind: "fresh", journal: begun };
  const operation = withLostJournalBaseline(snapshot, withLostUpdatesDue(snapshot, journal.pool, begun.operation));
  return { kind: "resumed", journal: { ...begun, operation } };
}

/**
 * A rollback that was cut short is finished before the config that caused it is tried again. One that has stopped gives
 * way to that config, unless it would be refused.
 */
function withRollbackResumed(
  snapshot: Snapshot,
  journal: JournalWithOperation,
  template: Template,
): JournalWithOperation | undefined {
  const { operation } = journal;
  const { rollback } = operation;
  if (rollback?.cause === undefined || !isSameTemplate(template, rollback.from)) return undefined;
  if (!operation.stopped) return journal;
  if (!isAtRollbackLimit(template, historyAfter(journal, operation, snapshot.now))) return undefined;
  const resumed = resumeOperation(snapshot, journal, operation.target);
  return { ...resumed, operation: { ...resumed.operation, rollback } };
}

/** An operation that is closing boots nothing, so only a new operation can replace such a server. */
const hasLostServerWhileClosing = ({ cloud }: Snapshot, { stage, target }: Operation): boolean =>
  stage === "closing" && missingServersIn(cloud.groups.get(target?.group ?? "")) > 0;

function startOrContinue(snapshot: Snapshot, journal: Journal, template: Template | undefined): OperationStart {
  const { operation, settled } = journal;
  if (!operation) return startWithoutOperation(snapshot, journal, template);
  const underway = { ...journal, operation };
  if (isSameTemplate(template, operation.target) && !hasLostServerWhileClosing(snapshot, operation))
    return { kind: "resumed", journal: resumeOperation(snapshot, underway, template) };
  const { rollback } = operation;
  const rollingBack = template && withRollbackResumed(snapshot, underway, template);
  if (rollingBack) return { kind: "resumed", journal: rollingBack };
  if (operation.stage === "closing") return { kind: "fresh", journal: beginOperation(snapshot, journal, template) };
  const isRollback =
    template && template.hash === settled?.hash && (rollback !== undefined || operation.target?.hash !== template.hash);
  if (isRollback) return { kind: "redirected", journal: revertOperation(snapshot, journal, operation, { template }) };
  return { kind: "redirected", journal: redirectOperation(snapshot, underway, template) };
}

export function startOperation(snapshot: Snapshot, stored: Journal, goal: Goal): OperationStart {
  const journal = withoutUncheckedRemovals(snapshot, stored, goal);
  const { template, replace } = asApplyGoal(goal) ?? {};
  const sized = template && atLiveSize(snapshot, journal, template);
  const named = replace?.serverIds.filter((id) => snapshot.cloud.serverIds.has(id)) ?? [];
  if (named.length === 0) return startOrContinue(snapshot, journal, sized);
  const { kind, journal: underway } =
    journal.operation?.stage === "closing"
      ? { kind: "fresh" as const, journal: beginOperation(snapshot, journal, sized) }
      : startOrContinue(snapshot, journal, sized);
  return { kind, journal: withReplacing(underway, named) };
}
