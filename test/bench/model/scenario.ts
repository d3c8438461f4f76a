/** Puts a mix of the benchmark on the model, and rolls it with the real engine. */
import type { Goal } from "../../../src/engine/goal.ts";
import type { Ports } from "../../../src/engine/ports.ts";
import { Runner } from "../../../src/engine/runner.ts";
import { adopted } from "../../support/model/roll.ts";
import type { Scenario } from "../../support/model/scenario.ts";
import type { WorkloadSpec } from "../../support/model/workloads.ts";
import { spread } from "../../support/objects.ts";
import type { Mix, Workload } from "../mixes.ts";
import type { Verdict } from "../results.ts";

/** As in the sandbox, a StatefulSet's volumes go round the zones. The model's first nodes do so too. */
const specOf = (workload: Workload): WorkloadSpec => ({
  ...(workload.volumes && { on: Array.from({ length: workload.replicas }, (_, at) => `workers-blue-${at}`) }),
  ...(workload.spreadOverZones && { needs: { spread: [spread(workload.name)] } }),
  ...workload,
});

export const scenarioOf = ({ nodes, zones = [], timing, workloads }: Mix): Promise<Scenario> =>
  adopted({ pools: { workers: nodes }, timing, cloud: { zones }, workloads: workloads.map(specOf) });

/** `wrap` may put itself between the engine and the model. */
export async function rollAndJudge(
  sim: Scenario,
  goal: Goal,
  wrap = (ports: Ports) => ports,
): Promise<Verdict & { seconds: number }> {
  const { ports, signal } = sim.runner();
  const runner = new Runner(wrap(ports), { cluster: "model", signal });
  const outcome = await sim.clock.run(runner.join(goal, { progress: () => undefined, notice: () => undefined }));
  if (outcome.kind !== "done") throw new Error(`The rollout did not finish: ${JSON.stringify(outcome)}`);
  await sim.clock.until(() => sim.checker.record().seconds !== undefined);
  const { seconds = Number.NaN, movesPerPod } = sim.checker.record();
  return { seconds, movesPerPod, violations: sim.checker.violations(goal) };
}

export const worstOf = (verdicts: readonly Verdict[]): Verdict => ({
  movesPerPod: Math.max(...verdicts.map(({ movesPerPod }) => movesPerPod)),
  violations: verdicts.flatMap(({ violations }) => violations),
});
