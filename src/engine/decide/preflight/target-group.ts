/** Chooses the node group in which a template's servers run. */
import { generationName } from "../../model/generation.ts";
import type { Journal, GroupTemplate, Operation, Template } from "../../journal.ts";
import { cloudForPool, type Group } from "../../model/cloud.ts";
import { driverRulesOf } from "../../model/driver-rules.ts";
import type { Snapshot } from "../snapshot.ts";

const SECONDS_PER_DAY = 86_400;

function canResizeTo(group: Group, size: number, isCurrent: boolean): boolean {
  if (group.status === "deleting" || (group.status === "failed" && !(isCurrent && group.can.resize))) return false;
  if (size === group.size) return true;
  return size > group.size ? group.can.resize : size === 0 || group.can.removeByName;
}

/** The cloud may have given the group another image since it was made, even while it was empty. */
const bootsWrongImage = ({ size, imageId }: Group, template: Template): boolean =>
  template.size > size && imageId !== undefined && imageId !== template.imageId;

/** Tells whether a group that the journal names, and that the cloud does not have, may be made under that name. */
function mayCreate({ cloud }: Snapshot, { pool, operation }: Journal, template: Template, name: string): boolean {
  const { maxLength = Infinity, isSingleUse } = cloudForPool(cloud, pool).defaults.naming ?? {};
  const needsNoGroup = template.size === 0 && !template.range;
  return needsNoGroup || (name.length <= maxLength && (!isSingleUse || name === operation?.target?.group));
}

function newGroupName({ cloud, journals, now }: Snapshot, journal: Journal, { hash }: Template): string {
  const { maxLength, isSingleUse } = cloudForPool(cloud, journal.pool).defaults.naming ?? {};
  const isTaken = (name: string): boolean =>
    cloud.groups.has(name) ||
    [journal, ...journals.values()].some(
      ({ generations, deletedGroups }) =>
        generations.some(({ group }) => group === name) || deletedGroups?.includes(name),
    );
  // A new pool has no record of a forerunner that was just deleted or rolled back, so the time of day sets it apart.
  const firstNumber = isSingleUse && !journal.settled ? 2 + (Math.floor(now / 1000) % SECONDS_PER_DAY) : 1;
  return generationName(journal.pool, hash, isTaken, { maxLength, firstNumber });
}

/** Reuses one of the pool's own groups if it can be resized to the template's size, and otherwise names a new one. */
export function chooseTargetGroup(
  snapshot: Snapshot,
  journal: Journal,
  operation: Operation,
  template: Template,
): GroupTemplate {
  const { cloud, rollouts } = snapshot;
  const goal = rollouts.find(({ goal: { spec } }) => spec.name === journal.pool)?.goal;
  const { imagePerServer } = driverRulesOf(goal ?? {}).capabilities;
  const current = [journal.operation?.target?.group, journal.settled?.group];
  const kept = template.inPlace && journal.settled && cloud.groups.get(journal.settled.group);
  if (kept && kept.status !== "deleting") return { ...template, group: kept.name };
  // Both groups have the template's hash if one is replacing the other, and a rollback has to return to the old one.
  const preferred = operation.rollback && journal.settled?.group;
  const rankOf = (name: string): number => Number(name === preferred) + Number(current.includes(name));
  const reusable = journal.generations
    .filter(
      ({ hash, group }) => hash === template.hash && !(operation.replacesGroup && group === journal.settled?.group),
    )
    .map(({ group }) => group)
    .sort((a, b) => rankOf(b) - rankOf(a))
    .find((name) => {
      const group = cloud.groups.get(name);
      if (!group) return mayCreate(snapshot, journal, template, name);
      return (
        canResizeTo(group, template.size, current.includes(name)) &&
        (imagePerServer || !bootsWrongImage(group, template))
      );
    });
  return { ...template, group: reusable ?? newGroupName(snapshot, journal, template) };
}
