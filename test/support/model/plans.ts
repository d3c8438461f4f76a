import { forecast } from "../../../src/engine/forecast/forecast.ts";
import type { Goal } from "../../../src/engine/goal.ts";
import { parseJournals } from "../../../src/engine/journal.ts";
import type { Scenario } from "./scenario.ts";

/** Makes the plan for this goal, and has the judge hold the next run to it. */
export async function planAhead({ world, judge }: Scenario, goal: Goal) {
  const scene = {
    now: world.clock.now(),
    apiVersion: world.version,
    objects: [...world.store.everything()],
    cloud: world.cloud.observe([...world.store.nodes.values()]),
    journals: parseJournals(world.journals.texts),
  };
  const [plan] = (await forecast(scene, [{ goal }])).pools;
  if (plan) judge.notePlan(plan);
  return plan;
}
