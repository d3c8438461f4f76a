/** How long rollouts take in the model's own time, for clouds that are too slow and mixes too many for the sandbox. */
import { forecast } from "../../../src/engine/forecast/forecast.ts";
import { parseJournals } from "../../../src/engine/journal.ts";
import { adopted } from "../../support/model/roll.ts";
import { randomMix, randomRollout } from "../../support/model/workload-mixes.ts";
import { floorSeconds } from "../floor.ts";
import type { Mix, Pace } from "../mixes.ts";
import { type EstimateResult, type ModelTimeResult, type RandomResult, spreadOf, type Verdict } from "../results.ts";
import { rollAndJudge, scenarioOf, worstOf } from "./scenario.ts";

const TOLERATED_ERROR = 0.1;

export async function measureTime(mix: Mix, pace: Pace): Promise<ModelTimeResult> {
  const sim = await scenarioOf(mix);
  const rollout = { maxSurge: pace.surge, maxUnavailable: pace.maxUnavailable, soak: "0" };
  const run = await rollAndJudge(sim, sim.goal("workers", { rollout }));
  return { kind: "modelTime", ...run, floorSeconds: floorSeconds(mix, pace) };
}

async function forEachSeed<Run extends Verdict>(mixes: number, run: (seed: number) => Promise<Run>): Promise<Run[]> {
  const runs = [];
  for (let seed = 1; seed <= mixes; seed++) {
    const result = await run(seed).catch((cause: unknown) => {
      throw new Error(`Seed ${seed}: ${String(cause)}`, { cause });
    });
    runs.push({ ...result, violations: result.violations.map((text) => `Seed ${seed}: ${text}`) });
  }
  return runs;
}

export async function measureRandom(mixes: number): Promise<RandomResult> {
  const runs = await forEachSeed(mixes, async (seed) => {
    const plan = randomMix(seed);
    const sim = await adopted(plan);
    const mix = { nodes: sim.world.store.nodes.size, timing: sim.world.timing, workloads: plan.workloads ?? [] };
    const run = await rollAndJudge(sim, sim.goal("workers", { rollout: { soak: "0" } }));
    return { ...run, seed, ratio: run.seconds / floorSeconds(mix, { surge: mix.nodes }) };
  });
  const timesFloor = spreadOf(runs.map(({ ratio }) => ratio));
  const worstSeed = runs.find(({ ratio }) => ratio === timesFloor.worst)?.seed ?? 0;
  return { kind: "random", mixes, timesFloor, worstSeed, ...worstOf(runs) };
}

/** The plan is told none of the model's times. It learns them from an earlier rollout, as it would on a cloud. */
export async function estimateErrorOf(seed: number): Promise<Verdict & { error: number }> {
  const sim = await adopted(randomMix(seed));
  const { maxSurge, maxUnavailable } = randomRollout(seed);
  const goalFor = (image: string) => sim.goal("workers", { image, rollout: { maxSurge, maxUnavailable } });
  await rollAndJudge(sim, goalFor("first"));
  sim.resetChecker();
  const { store, cloud, journals, version: apiVersion } = sim.world;
  const [goal, now] = [goalFor("second"), sim.clock.now()];
  const view = cloud.observe([...store.nodes.values()]);
  const snapshot = {
    now,
    apiVersion,
    objects: [...store.allObjects()],
    cloud: view,
    journals: parseJournals(journals.texts),
  };
  const estimated = (await forecast(snapshot, [{ goal }])).pools[0]?.estimatedSeconds ?? Infinity;
  const run = await rollAndJudge(sim, goal);
  const taken = (sim.clock.now() - now) / 1000;
  return { ...run, error: Math.abs(estimated - taken) / taken };
}

export async function measureEstimates(mixes: number): Promise<EstimateResult> {
  const runs = await forEachSeed(mixes, estimateErrorOf);
  const errors = runs.map(({ error }) => error);
  const missed = errors.filter((error) => error > TOLERATED_ERROR).length / mixes;
  return { kind: "estimate", mixes, error: spreadOf(errors), missed, ...worstOf(runs) };
}
