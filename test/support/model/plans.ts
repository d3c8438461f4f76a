import { forecast } from "../../../src/engine/forecast/forecast.ts";
import type { Goal } from "../../../src/engine/goal.ts";
import { parseJournals } from "../../../src/engine/journal.ts";
import type { Scenario } from "./scenario.ts";

/** Makes the plan for this goal, and has the checker hold the next run to it. */
export async function planAhead({ world, checker }: Scenario, goal: Goal) {
  const snapshot = {
    now: world.clock.now(),
    apiVersion: world.version,
    objects: [...world.store.allObjects()],
    cloud: world.cloud.observe([...world.store.nodes.values()]),
    journals: parseJournals(world.journals.texts),
  };
  const [plan] = (await forecast(snapshot, [{ goal }])).pools;
  if (plan) checker.notePlan(plan);
  return plan;
}
