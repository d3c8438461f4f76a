/** Chooses the node group in which a template's servers run. */
import { generationName } from "../../model/generation.ts";
import type { Journal, GroupTemplate, Template } from "../../journal.ts";
import type { Group } from "../../model/cloud.ts";
import { driverRulesOf } from "../../model/driver-rules.ts";
import type { Snapshot } from "../snapshot.ts";

function canResizeTo(group: Group, size: number, isCurrent: boolean): boolean {
  if (group.status === "deleting" || (group.status === "failed" && !(isCurrent && group.can.resize))) return false;
  if (size === group.size) return true;
  return size > group.size ? group.can.resize : size === 0 || group.can.removeByName;
}

/** The cloud may have given the group another image since it was made, even while it was empty. */
const bootsWrongImage = ({ size, imageId }: Group, template: Template): boolean =>
  template.size > size && imageId !== undefined && imageId !== template.imageId;

/** Reuses one of the pool's own groups if it can be resized to the template's size, and otherwise names a new one. */
export function chooseTargetGroup(
  { cloud, journals, rollouts }: Snapshot,
  journal: Journal,
  template: Template,
): GroupTemplate {
  const goal = rollouts.find(({ goal: { spec } }) => spec.name === journal.pool)?.goal;
  const { imagePerServer } = driverRulesOf(goal ?? {}).capabilities;
  const current = [journal.operation?.target?.group, journal.settled?.group];
  const kept = template.inPlace && journal.settled && cloud.groups.get(journal.settled.group);
  if (kept && kept.status !== "deleting") return { ...template, group: kept.name };
  const reusable = journal.generations
    .filter(({ hash }) => hash === template.hash)
    .map(({ group }) => group)
    .sort((a, b) => Number(current.includes(b)) - Number(current.includes(a)))
    .find((name) => {
      const group = cloud.groups.get(name);
      if (!group) return true;
      return (
        canResizeTo(group, template.size, current.includes(name)) &&
        (imagePerServer || !bootsWrongImage(group, template))
      );
    });
  const isTaken = (name: string): boolean =>
    cloud.groups.has(name) ||
    [journal, ...journals.values()].some(({ generations }) => generations.some(({ group }) => group === name));
  return { ...template, group: reusable ?? generationName(journal.pool, template.hash, isTaken) };
}
