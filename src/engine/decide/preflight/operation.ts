/** Begins an operation, and resumes, redirects or reverts an unfinished one. */
import { isSameTemplate } from "../../model/generation.ts";
import { hasNewRevisionInPlace, isOutdated } from "../../model/in-place.ts";
import type { Journal, Operation, GroupTemplate, Template } from "../../journal.ts";
import { hasSameKeyAndEffect, nodeStateOf } from "../../model/node-state.ts";
import type { Group, Member } from "../../model/cloud.ts";
import { minSizesOf } from "../autoscaler/min-size.ts";
import { unschedulableCounts } from "../drain/expendable-pods.ts";
import { groupsOf } from "../pool-members.ts";
import type { Snapshot } from "../snapshot.ts";
import { degradedWorkloads, newlyDegraded } from "./health-baseline.ts";
import { sharedTaints } from "./shared-taints.ts";
import { neverJoinedServers, carriedOverUpdates } from "./unfinished-steps.ts";
import { chooseTargetGroup } from "./target-group.ts";

export type JournalWithOperation = Journal & { readonly operation: Operation };

function managedWith(managed: Operation["managed"], template: Template | undefined): Operation["managed"] {
  const taints = (template?.taints ?? []).filter(
    (taint) => !managed.taints.some((other) => hasSameKeyAndEffect(taint, other)),
  );
  return {
    labels: [...new Set([...managed.labels, ...Object.keys(template?.nodeLabels ?? {})])],
    taints: [...managed.taints, ...taints],
  };
}

const appliedGroupSize = ({ cloud }: Snapshot, { settled }: Journal): number =>
  (settled && cloud.groups.get(settled.group)?.size) ?? 0;

export function missingServersIn(group: Group | undefined): number {
  return group?.status === "stable" ? Math.max(0, group.size - group.members.length) : 0;
}

/** Returns true if the pool has every server that the target asks for, and no other. */
function isTargetReached(snapshot: Snapshot, journal: Journal, target: GroupTemplate | undefined): boolean {
  const groups = groupsOf(snapshot, journal);
  const wanted = (name: string): number => (name === target?.group ? target.size : 0);
  if (target && target.size > 0 && !groups.some(({ name }) => name === target.group)) return false;
  const isMemberOutdated = (member: Member): boolean =>
    target !== undefined && isOutdated(target, member, snapshot.cluster.nodeOfServer(member.id));
  return groups.every(
    ({ name, size, members }) => size === wanted(name) && members.length === size && !members.some(isMemberOutdated),
  );
}

/** A soak, a canary and an approval hold for one target only, so these fields are cleared when the target changes. */
const RESET_GATES = {
  soakingSince: undefined,
  soaked: undefined,
  canary: undefined,
  approval: undefined,
  zone: undefined,
};

/** Lists the servers that are to be updated in place whatever they report. Those that this operation has updated are left out. */
function dueServers(
  { settled }: Journal,
  operation: Operation,
  target: GroupTemplate | undefined,
  group: Group | undefined,
): Operation["due"] {
  if (!target?.inPlace || operation.rollback) return undefined;
  if (target.hash === operation.target?.hash) return operation.due;
  return hasNewRevisionInPlace(target, settled) ? group?.members.map(({ id }) => id) : undefined;
}

function setTarget(
  snapshot: Snapshot,
  journal: Journal,
  operation: Operation,
  template: Template | undefined,
): JournalWithOperation {
  const target = template && chooseTargetGroup(snapshot, journal, operation, template);
  const isKnown = !target || journal.generations.some(({ group }) => group === target.group);
  const group = target && snapshot.cloud.groups.get(target.group);
  const isSameTarget = isSameTemplate(target, operation.target) && target?.group === operation.target?.group;
  const due = dueServers(journal, operation, target, group);
  return {
    ...journal,
    generations: isKnown ? journal.generations : [...journal.generations, { group: target.group, hash: target.hash }],
    operation: {
      ...operation,
      target,
      stopped: undefined,
      retries: 0,
      startSize: isSameTarget
        ? operation.startSize
        : Math.max(operation.startSize, appliedGroupSize(snapshot, journal)),
      holes: missingServersIn(group),
      ...(!isSameTarget && RESET_GATES),
      surplus: [
        ...new Set([...(isSameTarget ? operation.surplus : []), ...neverJoinedServers(snapshot, operation, target)]),
      ],
      updates: carriedOverUpdates(snapshot, operation, target),
      due,
      managed: managedWith(operation.managed, template),
      changesServers: operation.changesServers || !!due?.length || !isTargetReached(snapshot, journal, target),
    },
  };
}

/**
 * Two operations that begin in one millisecond still get different ids, because a failure refers to its operation by
 * id.
 */
function nextId({ now }: Snapshot, { pool, operation }: Journal): string {
  const id = `${pool}-${Math.floor(now).toString(36)}`;
  return operation?.id.startsWith(id) ? `${operation.id}x` : id;
}

const previousOf = (template: GroupTemplate | undefined): Operation["previous"] =>
  template && { group: template.group, imageId: template.imageId };

export function beginOperation(
  snapshot: Snapshot,
  journal: Journal,
  template: Template | undefined,
): JournalWithOperation {
  const groups = groupsOf(snapshot, journal);
  const { settled } = journal;
  const established = groups.flatMap((group) =>
    group.members.filter(({ id, status }) => {
      const node = snapshot.cluster.nodeOfServer(id);
      const nodeState = node && nodeStateOf(node);
      if (group.name !== settled?.group) return false;
      return node
        ? nodeState?.step !== "proving" && nodeState?.was !== "proving"
        : status === "running" || status === "off";
    }),
  );
  const operation: Operation = {
    id: nextId(snapshot, journal),
    startedAt: snapshot.now,
    previous: previousOf(settled),
    startSize: appliedGroupSize(snapshot, journal),
    established: established.map(({ id }) => id),
    holes: 0,
    lifted: journal.operation?.lifted,
    minSizes: { ...minSizesOf(groups), ...journal.operation?.minSizes },
    keptTaints: sharedTaints(
      established.flatMap(({ id }) => snapshot.cluster.nodeOfServer(id) ?? []),
      [...journal.inherited.taints, ...(settled?.taints ?? [])],
    ),
    lingering: groups.filter(({ status }) => status === "deleting").map(({ name }) => name),
    degraded: degradedWorkloads(snapshot, established),
    unschedulable: unschedulableCounts(snapshot.cluster),
    surplus: [],
    managed: managedWith({ labels: [], taints: [] }, settled),
    stage: "opening",
    changesServers: false,
    retries: 0,
    removals: [],
    removed: 0,
  };
  return setTarget(snapshot, journal, operation, template);
}

/** Turns the operation back to the last applied template. A rollback without a cause is one that the user asked for. */
export function revertOperation(
  snapshot: Snapshot,
  journal: Journal,
  operation: Operation,
  { template, cause }: { template: Template | undefined; cause?: string },
): JournalWithOperation {
  const rollback = { from: operation.rollback?.from ?? operation.target, cause };
  const previous = operation.rollback ? operation.previous : previousOf(operation.target);
  const changed = { id: nextId(snapshot, journal), rollback, previous, stage: "moving" } as const;
  return setTarget(
    snapshot,
    journal,
    { ...operation, ...changed, replacing: undefined, repairing: undefined, replacesGroup: undefined },
    template,
  );
}

export function resumeOperation(
  snapshot: Snapshot,
  journal: JournalWithOperation,
  template: Template | undefined,
): JournalWithOperation {
  const { operation } = journal;
  // The config now asks for the target of the rollback, so reaching that target no longer counts as a failure.
  const rollback = operation.rollback && { from: operation.rollback.from };
  if (operation.stage === "closing") return { ...journal, operation: { ...operation, rollback, stopped: undefined } };
  const degraded = { ...(operation.stopped && newlyDegraded(snapshot, journal)), ...operation.degraded };
  return setTarget(snapshot, journal, { ...operation, rollback, degraded }, template);
}

export function withReplacing(journal: JournalWithOperation, serverIds: readonly string[]): JournalWithOperation {
  const replacing = [...new Set([...(journal.operation.replacing ?? []), ...serverIds])];
  const updates = journal.operation.updates?.filter(({ serverId }) => !serverIds.includes(serverId));
  return { ...journal, operation: { ...journal.operation, replacing, updates, changesServers: true } };
}

/** Moves the operation's target to another group than the last applied one. */
export const replaceWholeGroup = (snapshot: Snapshot, journal: JournalWithOperation): JournalWithOperation =>
  setTarget(snapshot, journal, { ...journal.operation, replacesGroup: true }, journal.operation.target);

/** Gives the unfinished operation a new target. */
export function redirectOperation(
  snapshot: Snapshot,
  journal: JournalWithOperation,
  template: Template | undefined,
): JournalWithOperation {
  const previous = previousOf(journal.settled);
  const changed = { id: nextId(snapshot, journal), rollback: undefined, previous, stage: "opening" } as const;
  return setTarget(snapshot, journal, { ...journal.operation, ...changed }, template);
}
