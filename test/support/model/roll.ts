import type { Goal } from "../../../src/engine/goal.ts";
import { Runner } from "../../../src/engine/runner.ts";
import { recorder } from "./goals.ts";
import { type Scenario, scenario, type ScenarioSpec } from "./scenario.ts";

type RunnerOptions = Parameters<Scenario["runner"]>[0];

/** Starts one runner on these goals. Nothing happens until the clock is run. */
export function launch(sim: Scenario, goals: Goal[], options: RunnerOptions = {}) {
  const { ports, signal, kill } = sim.runner(options);
  const runner = new Runner(ports, { cluster: "model", signal });
  const observer = recorder();
  const join = (goal: Goal, cancellation?: AbortSignal) => {
    const noteEnd = sim.checker.noteRun(goal);
    const outcome = runner.join(goal, observer, cancellation);
    outcome.then(noteEnd, () => noteEnd());
    return outcome;
  };
  const outcomes = Promise.all(goals.map((goal) => join(goal)));
  outcomes.catch(() => undefined);
  return { outcomes, observer, kill, signal, join };
}

/** Runs one goal to its outcome. */
export async function roll(sim: Scenario, goal: Goal) {
  const { outcomes, observer } = launch(sim, [goal]);
  const [outcome] = await sim.clock.run(outcomes);
  return { ...outcome, ...observer };
}

/** Builds a scenario whose pools are adopted, with a fresh checker. */
export async function adopted(plan: ScenarioSpec) {
  const sim = scenario(plan);
  const adoptions = Object.keys(plan.pools).map((pool) => sim.adoption(pool));
  const outcomes = await sim.clock.run(launch(sim, adoptions).outcomes);
  if (outcomes.some(({ kind }) => kind !== "done")) throw new Error(`Not adopted: ${JSON.stringify(outcomes)}`);
  sim.resetChecker();
  return sim;
}
