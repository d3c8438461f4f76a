/** Starts the journal of a pool that has none, from the groups that the cloud shows. */
import type { FieldError } from "../../../lib/errors.ts";
import type { Reason } from "../../../lib/reasons.ts";
import { parseGenerationHash } from "../../model/generation.ts";
import { type Goal, templateOf } from "../../goal.ts";
import { runningImageOf } from "../../model/image-drift.ts";
import { MIXED_GENERATION_HASH } from "../../model/in-place.ts";
import { type Journal, JOURNAL_VERSION, type GroupTemplate, type Template } from "../../journal.ts";
import { nodeStateOf, POOL_LABEL } from "../../model/node-state.ts";
import type { Group } from "../../model/cloud.ts";
import type { Snapshot } from "../snapshot.ts";
import { driverRulesOf, type SettingMismatch } from "../../model/driver-rules.ts";
import { withImageDetails } from "../../model/template-image.ts";

const journalOwningGroup = ({ journals }: Snapshot, name: string): Journal | undefined =>
  journals.values().find(({ generations }) => generations.some(({ group }) => group === name));

/** Returns the image that the group's servers run. Where they are updated in place, an outdated one counts first. */
function imageOf(group: Group, template: Template | undefined): string | undefined {
  const { members, imageId } = group;
  const booted = members.flatMap((member) => member.imageId ?? []);
  if (!template?.inPlace) return runningImageOf(group) ?? imageId ?? booted[0];
  return booted.find((id) => id !== template.imageId) ?? booted[0] ?? imageId;
}

function adoptionMismatches(goal: Goal, group: Group, template: Template): FieldError[] {
  const compared: SettingMismatch[] = [
    { path: "image", actual: imageOf(group, template) ?? template.imageId, wanted: template.imageId },
    { path: "flavor", actual: group.flavorName, wanted: template.flavor.name },
    { path: "size", actual: group.size, wanted: template.range ? group.size : template.size },
    ...driverRulesOf(goal).groupMismatches(group, template),
  ];
  return compared
    .filter(({ actual, wanted }) => actual !== wanted)
    .map(({ path, actual, wanted }) => ({
      path,
      reason: "AdoptionRefused",
      message:
        `is ${wanted ?? "null"}, but node group ${group.name} has ${actual ?? "none"}. Adopting moves nothing: ` +
        "set what the group has, apply that, and change it afterwards." +
        (group.size === 0
          ? " The group is empty, so you may instead remove adopt, which creates the pool afresh."
          : ""),
    }));
}

function groupErrors(snapshot: Snapshot, name: string): FieldError[] {
  const group = snapshot.cloud.groups.get(name);
  const otherOwner = journalOwningGroup(snapshot, name);
  const fieldError = (reason: Reason, message: string): FieldError[] => [{ path: "adopt", message, reason }];
  if (otherOwner) {
    return fieldError(
      "OwnershipConflict",
      `node group ${name} already belongs to pool ${otherOwner.pool} of ${otherOwner.owner.scope}. ` +
        `To rename that pool, set renamedFrom: ${otherOwner.pool}.`,
    );
  }
  if (group?.controlPlane)
    return fieldError("AdoptionRefused", `node group ${name} is the control plane. Name a group of workers.`);
  if (group)
    return group.status === "deleting"
      ? fieldError("AdoptionRefused", `node group ${name} is being deleted. Remove this key.`)
      : [];
  const names = [...snapshot.cloud.groups.values()]
    .filter(({ controlPlane }) => !controlPlane)
    .map((other) => other.name);
  return fieldError(
    "UnresolvedReference",
    `the cluster has no node group ${name}. Its worker groups are: ${names.join(", ") || "none"}.`,
  );
}

/** Infers the template of a group that was found without a journal. */
function discoveredTemplate(goal: Goal, group: Group, size: number): GroupTemplate {
  const template = templateOf(goal);
  const hash = hashOf(goal, group);
  const imageId = imageOf(group, template) ?? "";
  const flavor =
    template?.flavor.name === group.flavorName
      ? template.flavor
      : { id: "", name: group.flavorName, vcpus: 0, ramMiB: 0 };
  const image = template?.hash === hash ? template.image : imageId;
  const base = { ...driverRulesOf(goal).emptyTemplateFields, nodeLabels: {}, taints: [], ...template };
  return {
    ...withImageDetails({ ...base, hash, image, imageId, flavor, size }, template?.imageId === imageId ? template : {}),
    group: group.name,
  };
}

export function groupsMadeFor(snapshot: Snapshot, { spec }: Goal): Group[] {
  return [...snapshot.cloud.groups.values()].filter(
    ({ madeFor, name }) => madeFor === spec.name && name !== spec.adopt && !journalOwningGroup(snapshot, name),
  );
}

/**
 * A pool is not checked again if a group was made for it or its nodes have its state annotation. It was adopted
 * earlier, and has only lost its journal.
 */
export function adoptionErrors(snapshot: Snapshot, goal: Goal): FieldError[] {
  if (goal.kind !== "apply") return [];
  const { spec, template } = goal;
  if (spec.adopt === undefined || groupsMadeFor(snapshot, goal).length > 0) return [];
  const errors = groupErrors(snapshot, spec.adopt);
  const group = snapshot.cloud.groups.get(spec.adopt);
  if (!group || errors.length > 0) return errors;
  const hasNodeState = group.members.some(({ id }) => {
    const node = snapshot.cluster.nodeOfServer(id);
    return node && nodeStateOf(node)?.pool === spec.name;
  });
  const isLabelled = group.members.some(
    ({ id }) => snapshot.cluster.nodeOfServer(id)?.labels[POOL_LABEL] === spec.name,
  );
  return hasNodeState || (isLabelled && goal.existed) ? [] : adoptionMismatches(goal, group, template);
}

function hashOf(goal: Goal, group: Group): string {
  const { spec } = goal;
  const template = templateOf(goal);
  const matchesTemplate =
    group.name === spec.adopt &&
    template &&
    adoptionMismatches(goal, group, { ...template, size: group.size }).length === 0;
  return matchesTemplate ? template.hash : (parseGenerationHash(spec.name, group.name) ?? "unknown");
}

const isRebuilt = (goal: Goal, { members, imageId }: Group): boolean =>
  templateOf(goal)?.inPlace !== undefined && members.some((member) => (member.imageId ?? imageId) !== imageId);

function appliedTemplateAmong(goal: Goal, groups: readonly Group[]): { current?: Group; settled?: GroupTemplate } {
  const { spec } = goal;
  const populated = groups.filter(({ size }) => size > 0);
  const current =
    populated.find((group) => hashOf(goal, group) !== templateOf(goal)?.hash) ??
    populated[0] ??
    groups.find(({ name }) => name === spec.adopt);
  if (!current) return {};
  const size = populated.length > 1 ? (spec.size ?? current.size) : current.size;
  return { current, settled: discoveredTemplate(goal, current, size) };
}

/**
 * Builds a journal from the groups that were made for this pool, and the one that it adopts. Returns undefined if a
 * delete or a drain finds no group.
 */
export function discoverJournal(snapshot: Snapshot, goal: Goal): Journal | undefined {
  const { spec, owner } = goal;
  const { cloud } = snapshot;
  const made = groupsMadeFor(snapshot, goal);
  if (goal.kind !== "apply" && made.length === 0) return undefined;
  const { adopt } = spec;
  const adopted = adopt === undefined || journalOwningGroup(snapshot, adopt) ? undefined : cloud.groups.get(adopt);
  const groups = adopted ? [adopted, ...made] : made;
  const { current, settled } = appliedTemplateAmong(goal, groups);
  return {
    version: JOURNAL_VERSION,
    pool: spec.name,
    owner,
    adopted: adopted?.name,
    inherited: (adopted ?? current)?.settings ?? (cloud.forPool?.get(spec.name) ?? cloud).defaults.settings,
    generations: groups.map((group) => ({
      group: group.name,
      hash: isRebuilt(goal, group) ? MIXED_GENERATION_HASH : hashOf(goal, group),
    })),
    settled,
  };
}
