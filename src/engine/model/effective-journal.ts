import { type ApplyGoal, asApplyGoal, type Goal } from "../goal.ts";
import type { Journal, Template } from "../journal.ts";
import type { CloudView } from "./cloud.ts";
import { type DriverRules, driverRulesOf } from "./driver-rules.ts";
import { withRunningImage, withSettled } from "./image-drift.ts";
import { withImageDetails } from "./template-image.ts";

/** The parts of a goal that decide whether the pool's present servers meet it. */
export type WantedServers = Pick<ApplyGoal, "template" | "equivalentHash">;

/** An earlier release recorded no details of an image, and none are known of one that the cloud chose by itself. */
function withDetailsOfImage(journal: Journal, template: Template): Journal {
  const { settled } = journal;
  const canFill = settled?.imageId === template.imageId && !settled.imageName && template.imageName !== undefined;
  return canFill ? { ...journal, settled: withImageDetails(settled, template) } : journal;
}

/**
 * Returns the journal from which an operation starts, so that servers which already meet the template are kept. A
 * config that still names the last applied image does not ask to go back to it, so the journal then keeps that image.
 */
export function effectiveJournal(
  stored: Journal,
  cloud: CloudView,
  rules: DriverRules,
  { template, equivalentHash }: WantedServers,
): Journal {
  const running = template.imageId === stored.settled?.imageId ? stored : withRunningImage(stored, cloud, rules);
  const journal = withDetailsOfImage(running, template);
  const { settled, operation } = journal;
  if (!settled || settled.hash !== equivalentHash || (operation && operation.target?.hash !== settled.hash))
    return journal;
  const { size, range, nodeLabels, taints, inPlace, controlPlane } = settled;
  return withSettled(journal, { ...template, size, range, nodeLabels, taints, inPlace, controlPlane });
}

export function effectiveJournalFor(stored: Journal, cloud: CloudView, goal: Goal): Journal {
  const wanted = asApplyGoal(goal);
  return wanted ? effectiveJournal(stored, cloud, driverRulesOf(goal), wanted) : stored;
}
