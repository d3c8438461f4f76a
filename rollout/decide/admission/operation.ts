/** Turns a goal into an operation: a new one, the unfinished one, or that one with another target. */
import { generationName, isSameShape } from "../../generation.ts";
import type { Goal } from "../../goal.ts";
import { isOutdated } from "../../in-place.ts";
import type { Journal, Operation, PlacedShape, Shape } from "../../journal.ts";
import { isSameSlot, markOf } from "../../marks.ts";
import type { Group, Member } from "../../model/cloud.ts";
import { groupsOf } from "../roster.ts";
import { atLiveSize } from "../scaling.ts";
import type { Snapshot } from "../snapshot.ts";
import { degradedWorkloads, newlyDegraded } from "./baseline.ts";
import { strandedServers, updatesFor } from "./leftovers.ts";

export type Underway = Journal & { readonly operation: Operation };

function canBecome(group: Group, size: number, isCurrent: boolean): boolean {
  if (group.status === "deleting" || (group.status === "failed" && !(isCurrent && group.can.resize))) return false;
  if (size === group.size) return true;
  return size > group.size ? group.can.resize : size === 0 || group.can.removeByName;
}

/** The group for a shape: one of the pool's own if it can take that size, or else a new one. */
function place({ cloud, journals }: Snapshot, journal: Journal, shape: Shape): PlacedShape {
  const current = [journal.operation?.target?.group, journal.settled?.group];
  const kept = shape.inPlace && cloud.groups.get(journal.settled?.group ?? "");
  if (kept && kept.status !== "deleting") return { ...shape, group: kept.name };
  const reusable = journal.generations
    .filter(({ hash }) => hash === shape.hash)
    .map(({ group }) => group)
    .sort((a, b) => Number(current.includes(b)) - Number(current.includes(a)))
    .find((name) => {
      const group = cloud.groups.get(name);
      return !group || canBecome(group, shape.size, current.includes(name));
    });
  const isTaken = (name: string): boolean =>
    cloud.groups.has(name) ||
    [journal, ...journals.values()].some(({ generations }) => generations.some(({ group }) => group === name));
  return { ...shape, group: reusable ?? generationName(journal.pool, shape.hash, isTaken) };
}

function managedWith(managed: Operation["managed"], shape: Shape | undefined): Operation["managed"] {
  const taints = (shape?.taints ?? []).filter((taint) => !managed.taints.some((other) => isSameSlot(taint, other)));
  return {
    labels: [...new Set([...managed.labels, ...Object.keys(shape?.nodeLabels ?? {})])],
    taints: [...managed.taints, ...taints],
  };
}

const settledSize = ({ cloud }: Snapshot, { settled }: Journal): number =>
  cloud.groups.get(settled?.group ?? "")?.size ?? 0;

function holesIn(group: Group | undefined): number {
  return group?.status === "stable" ? Math.max(0, group.size - group.members.length) : 0;
}

/** Every server that the target asks for is there, and no other. */
function isReached(snapshot: Snapshot, journal: Journal, target: PlacedShape | undefined): boolean {
  const groups = groupsOf(snapshot, journal);
  const wanted = (name: string): number => (name === target?.group ? target.size : 0);
  if (target && target.size > 0 && !groups.some(({ name }) => name === target.group)) return false;
  const lags = (member: Member): boolean =>
    target !== undefined && isOutdated(target, member, snapshot.cluster.nodeOfServer(member.id));
  return groups.every(
    ({ name, size, members }) => size === wanted(name) && members.length === size && !members.some(lags),
  );
}

/** What was decided or earned on the way to another target. */
const AFRESH = { soakingSince: undefined, soaked: undefined, canary: undefined, approval: undefined };

function aim(snapshot: Snapshot, journal: Journal, operation: Operation, shape: Shape | undefined): Underway {
  const target = shape && place(snapshot, journal, shape);
  const isKnown = !target || journal.generations.some(({ group }) => group === target.group);
  const group = target && snapshot.cloud.groups.get(target.group);
  const isSameTarget = isSameShape(target, operation.target) && target?.group === operation.target?.group;
  return {
    ...journal,
    generations: isKnown ? journal.generations : [...journal.generations, { group: target.group, hash: target.hash }],
    operation: {
      ...operation,
      target,
      stopped: undefined,
      retries: 0,
      startSize: isSameTarget ? operation.startSize : Math.max(operation.startSize, settledSize(snapshot, journal)),
      holes: holesIn(group),
      ...(!isSameTarget && AFRESH),
      surplus: [
        ...new Set([...(isSameTarget ? operation.surplus : []), ...strandedServers(snapshot, operation, target)]),
      ],
      updates: updatesFor(snapshot, operation, target),
      managed: managedWith(operation.managed, shape),
      changesServers: operation.changesServers || !isReached(snapshot, journal, target),
    },
  };
}

/** Two in one millisecond must still differ, as a failure belongs to one of them. */
function nextId({ now }: Snapshot, { pool, operation }: Journal): string {
  const id = `${pool}-${Math.floor(now).toString(36)}`;
  return operation?.id.startsWith(id) ? `${operation.id}x` : id;
}

const whereFrom = (shape: PlacedShape | undefined): Operation["previous"] =>
  shape && { group: shape.group, imageId: shape.imageId };

function begin(snapshot: Snapshot, journal: Journal, shape: Shape | undefined): Underway {
  const groups = groupsOf(snapshot, journal);
  const { settled } = journal;
  const established = groups.flatMap((group) =>
    group.members.filter(({ id, status }) => {
      const node = snapshot.cluster.nodeOfServer(id);
      const mark = node && markOf(node);
      if (group.name !== settled?.group) return false;
      return node ? mark?.step !== "proving" && mark?.was !== "proving" : status === "running" || status === "off";
    }),
  );
  const operation: Operation = {
    id: nextId(snapshot, journal),
    startedAt: snapshot.now,
    previous: whereFrom(settled),
    startSize: settledSize(snapshot, journal),
    established: established.map(({ id }) => id),
    holes: 0,
    lifted: journal.operation?.lifted,
    lingering: groups.filter(({ status }) => status === "deleting").map(({ name }) => name),
    degraded: degradedWorkloads(snapshot.cluster, established),
    surplus: [],
    managed: managedWith({ labels: [], taints: [] }, settled),
    stage: "opening",
    changesServers: false,
    retries: 0,
    removals: [],
    removed: 0,
  };
  return aim(snapshot, journal, operation, shape);
}

/** Heads back to the generation on which the pool last settled. With no cause, the user has asked for it. */
export function revert(
  snapshot: Snapshot,
  journal: Journal,
  operation: Operation,
  { shape, cause }: { shape: Shape | undefined; cause?: string },
): Underway {
  const rollback = { from: operation.rollback?.from ?? operation.target, cause };
  const previous = operation.rollback ? operation.previous : whereFrom(operation.target);
  const changed = { id: nextId(snapshot, journal), rollback, previous, stage: "moving", replacing: undefined } as const;
  return aim(snapshot, journal, { ...operation, ...changed }, shape);
}

export interface Start {
  readonly journal: Underway;
  /** "resumed" and "redirected" carry on from what an earlier run left. */
  readonly kind: "fresh" | "resumed" | "redirected";
}

function resume(snapshot: Snapshot, journal: Underway, shape: Shape | undefined): Underway {
  const { operation } = journal;
  // The user now asks for what a rollback was heading for, so getting there is no failure.
  const rollback = operation.rollback && { from: operation.rollback.from };
  if (operation.stage === "closing") return { ...journal, operation: { ...operation, rollback, stopped: undefined } };
  const degraded = { ...(operation.stopped && newlyDegraded(snapshot, journal)), ...operation.degraded };
  return aim(snapshot, journal, { ...operation, rollback, degraded }, shape);
}

function head(snapshot: Snapshot, journal: Journal, shape: Shape | undefined): Start {
  const { operation, settled } = journal;
  if (!operation) return { kind: "fresh", journal: begin(snapshot, journal, shape) };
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
  const changed = {
    id: nextId(snapshot, journal),
    rollback: undefined,
    previous: whereFrom(settled),
    stage: "opening",
  } as const;
  return { kind: "redirected", journal: aim(snapshot, journal, { ...operation, ...changed }, shape) };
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
