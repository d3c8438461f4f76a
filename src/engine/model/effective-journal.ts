import { type ApplyGoal, asApplyGoal, type Goal } from "../goal.ts";
import type { Journal, Template } from "../journal.ts";
import type { CloudView } from "./cloud.ts";
import { type DriverRules, driverRulesOf } from "./driver-rules.ts";
import { withRunningImage } from "./image-drift.ts";
import { withImageDetails } from "./template-image.ts";

/** The parts of a goal that decide whether the pool's present servers meet it. */
export type WantedServers = Pick<ApplyGoal, "template" | "equivalentHash">;

/** An earlier release recorded no details of an image, and none are known of one that the cloud chose by itself. */
function withDetailsOfImage(journal: Journal, template: Template): Journal {
  const { settled } = journal;
  const canFill = settled?.imageId === template.imageId && !settled.imageName && template.imageName !== undefined;
  return canFill ? { ...journal, settled: withImageDetails(settled, template) } : journal;
}

/** Records the generation of `equivalentHash` under the wanted template, so that its groups and servers are kept. */
export function withEquivalentTemplate(journal: Journal, { template, equivalentHash }: WantedServers): Journal {
  if (equivalentHash === undefined) return journal;
  const respell = <T extends Template | undefined>(recorded: T): T => {
    if (recorded?.hash !== equivalentHash) return recorded;
    const { size, range, nodeLabels, taints, inPlace, controlPlane } = recorded;
    return { ...recorded, ...template, size, range, nodeLabels, taints, inPlace, controlPlane };
  };
  const { settled, operation, generations } = journal;
  return {
    ...journal,
    generations: generations.map((each) => (each.hash === equivalentHash ? { ...each, hash: template.hash } : each)),
    settled: respell(settled),
    operation: operation && {
      ...operation,
      target: respell(operation.target),
      rollback: operation.rollback && { ...operation.rollback, from: respell(operation.rollback.from) },
    },
  };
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
  return withEquivalentTemplate(withDetailsOfImage(running, template), { template, equivalentHash });
}

export function effectiveJournalFor(stored: Journal, cloud: CloudView, goal: Goal): Journal {
  const wanted = asApplyGoal(goal);
  return wanted ? effectiveJournal(stored, cloud, driverRulesOf(goal), wanted) : stored;
}
