/**
 * A cloud may replace a group's servers by itself, as it does in an upgrade of the cluster. The image that a pool runs
 * is therefore read from its servers, and not from its journal or its group.
 */
import type { Journal, Template } from "../journal.ts";
import type { CloudView, Group } from "./cloud.ts";
import type { DriverRules } from "./driver-rules.ts";
import { MIXED_GENERATION_HASH, isRebuild } from "./in-place.ts";
import { describeImage } from "./template-image.ts";

const bootedImagesOf = ({ members }: Pick<Group, "members">): string[] =>
  members.flatMap(({ status, imageId }) => (status === "deleting" ? [] : (imageId ?? [])));

/**
 * Returns the image that all the group's servers run, or undefined if they differ. If no server tells, it is the image
 * that the group would boot.
 */
export function runningImageOf(group: Pick<Group, "members" | "imageId">): string | undefined {
  const [first = group.imageId, ...others] = new Set(bootedImagesOf(group));
  return others.length === 0 ? first : undefined;
}

/**
 * A pool that is rebuilt in place chooses each server's image itself, so the cloud's changes are undone instead. That
 * holds from the start of its first rebuild, whose image would otherwise count as applied, and never be rolled back.
 */
function watchedGroupOf({ settled, operation }: Journal, cloud: CloudView, rules: DriverRules): Group | undefined {
  const isRebuilt = [settled, operation?.target].some(isRebuild);
  if (!settled || !rules.withImage || isRebuilt) return undefined;
  return cloud.groups.get(settled.group);
}

/** Says how the pool's servers differ from the image that was last applied, and what to do about it. */
export function describeImageDrift(journal: Journal, cloud: CloudView, rules: DriverRules): string | undefined {
  const group = watchedGroupOf(journal, cloud, rules);
  if (!group || !journal.settled) return undefined;
  const [applied, appliedText] = [journal.settled.imageId, describeImage(journal.settled)];
  const booted = bootedImagesOf(group);
  const others = booted.filter((imageId) => imageId !== applied);
  const [other] = others;
  const running = runningImageOf(group);
  if (running !== undefined && running !== applied) {
    return (
      `Node group ${group.name} now has image ${running}, not ${appliedText}, as after an upgrade of the cluster. ` +
      `Set image to ${running}, which replaces no node.`
    );
  }
  if (other === undefined) return undefined;
  return (
    `${others.length} of the ${booted.length} servers of node group ${group.name} run another image than ${appliedText}, ` +
    `such as ${other}. If the cluster is being upgraded, let that finish. Then set image to the one that you want.`
  );
}

/** Returns the journal with the pool's servers recorded under the image that they run. */
export function withRunningImage(journal: Journal, cloud: CloudView, rules: DriverRules): Journal {
  const { settled } = journal;
  const group = watchedGroupOf(journal, cloud, rules);
  const running = group && runningImageOf(group);
  if (!settled || !rules.withImage || running === undefined || running === settled.imageId) return journal;
  return withSettled(journal, rules.withImage(settled, running));
}

/** Records that the servers of the last applied group are those of this template. */
export function withSettled(journal: Journal, template: Template): Journal {
  const group = journal.settled?.group;
  if (group === undefined) return journal;
  const generations = journal.generations.map((each) =>
    each.group === group && each.hash !== MIXED_GENERATION_HASH ? { group, hash: template.hash } : each,
  );
  return { ...journal, settled: { ...template, group }, generations };
}
