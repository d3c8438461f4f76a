import { type ApplyGoal, asApplyGoal, type Goal } from "../goal.ts";
import type { Journal } from "../journal.ts";
import type { CloudView } from "./cloud.ts";
import { type DriverRules, driverRulesOf } from "./driver-rules.ts";
import { withRunningImage, withSettled } from "./image-drift.ts";

/** The parts of a goal that decide whether the pool's present servers meet it. */
export type WantedServers = Pick<ApplyGoal, "template" | "equivalentHash">;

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
  const journal = template.imageId === stored.settled?.imageId ? stored : withRunningImage(stored, cloud, rules);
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
