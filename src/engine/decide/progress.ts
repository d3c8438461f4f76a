import type { Reason } from "../../lib/reasons.ts";
import type { Phase, Progress } from "../goal.ts";
import type { ReconcilePlan } from "./reconcile-plan.ts";
import type { PoolContext } from "./pool-context.ts";

const MAX_WAITS_SHOWN = 3;

export function setProgress(
  { plan, membership, bounds, operation, forced }: PoolContext,
  phase: Phase,
  drained = 0,
): void {
  const removing = operation.removals.length;
  const kept = membership.staying.filter(({ established }) => established).length;
  const updated = operation.target?.inPlace && !operation.replacing?.length ? membership.staying.length - kept : 0;
  plan.progress = {
    phase,
    rollingBack: operation.rollback !== undefined,
    newNodes: { proven: Math.max(0, bounds.proven - kept), total: Math.max(0, bounds.size - kept) },
    oldNodes: {
      drained: forced ? 0 : drained + updated + removing + operation.removed,
      removed: operation.removed,
      total: membership.leaving.length + updated + removing + operation.removed,
    },
    podsLeft: membership.leaving.reduce((sum, { load }) => sum + load.movable.size, 0),
  };
}

export function progressOf({ progress, waits }: ReconcilePlan): Progress | undefined {
  if (!progress) return undefined;
  const ordered = [
    ...waits.filter(({ needsAttention }) => needsAttention),
    ...waits.filter(({ needsAttention }) => !needsAttention),
  ];
  const shown = ordered.slice(0, MAX_WAITS_SHOWN);
  const waitingFor = shown.map(({ describe }) => describe().replace(/\.$/, ""));
  return { ...progress, waitingFor, waitReasons: shown.map(({ reason }) => reason) };
}

/** Returns the progress of a pool that has no operation yet. */
export const waitingProgress = (reason: Reason, waitingFor: string): Progress => ({
  phase: "waiting",
  rollingBack: false,
  newNodes: { proven: 0, total: 0 },
  oldNodes: { drained: 0, removed: 0, total: 0 },
  podsLeft: 0,
  waitingFor: [waitingFor],
  waitReasons: [reason],
});
