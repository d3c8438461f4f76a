/** Chooses how a goal starts: with a new operation, the unfinished one, or that one with another target. */
import { isSameShape } from "../../model/generation.ts";
import type { Goal } from "../../goal.ts";
import type { Journal, Shape } from "../../journal.ts";
import { markOf } from "../../model/node-state.ts";
import { atLiveSize } from "../autoscaler/size-range.ts";
import type { Snapshot } from "../snapshot.ts";
import { takenOver } from "./health-baseline.ts";
import { begin, redirect, resume, revert, type Underway } from "./operation.ts";

export interface Start {
  readonly journal: Underway;
  /** "resumed" and "redirected" carry on from what an earlier run left. */
  readonly kind: "fresh" | "resumed" | "redirected";
}

/** Marks with no operation show that its journal was lost. */
function open(snapshot: Snapshot, journal: Journal, shape: Shape | undefined): Start {
  const begun = begin(snapshot, journal, shape);
  const isMarked = snapshot.cluster.nodes.values().some((node) => markOf(node)?.pool === journal.pool);
  if (!isMarked) return { kind: "fresh", journal: begun };
  return { kind: "resumed", journal: { ...begun, operation: takenOver(snapshot, begun.operation) } };
}

function head(snapshot: Snapshot, journal: Journal, shape: Shape | undefined): Start {
  const { operation, settled } = journal;
  if (!operation) return open(snapshot, journal, shape);
  const underway = { ...journal, operation };
  if (isSameShape(shape, operation.target)) return { kind: "resumed", journal: resume(snapshot, underway, shape) };
  const { rollback } = operation;
  // A rollback that was cut short is finished before the config that caused it is tried again.
  if (rollback?.cause !== undefined && !operation.stopped && shape && isSameShape(shape, rollback.from)) {
    return { kind: "resumed", journal: underway };
  }
  if (operation.stage === "closing") return { kind: "fresh", journal: begin(snapshot, journal, shape) };
  const isBack =
    shape && shape.hash === settled?.hash && (rollback !== undefined || operation.target?.hash !== shape.hash);
  if (isBack) return { kind: "redirected", journal: revert(snapshot, journal, operation, { shape }) };
  return { kind: "redirected", journal: redirect(snapshot, underway, shape) };
}

export function start(
  snapshot: Snapshot,
  journal: Journal,
  { shape, replace }: Pick<Goal, "shape" | "replace">,
): Start {
  const sized = shape && atLiveSize(snapshot, journal, shape);
  const named = replace?.serverIds.filter((id) => snapshot.cloud.serverIds.has(id)) ?? [];
  if (named.length === 0) return head(snapshot, journal, sized);
  const { kind, journal: underway } =
    journal.operation?.stage === "closing"
      ? { kind: "fresh" as const, journal: begin(snapshot, journal, sized) }
      : head(snapshot, journal, sized);
  const replacing = [...new Set([...(underway.operation.replacing ?? []), ...named])];
  return { kind, journal: { ...underway, operation: { ...underway.operation, replacing, changesServers: true } } };
}
