/** The real engine on the in-memory model, for sizes and numbers of runs that the sandbox cannot reach. */
import type { Goal } from "../../src/engine/goal.ts";
import type { Ports } from "../../src/engine/ports.ts";
import { Runner } from "../../src/engine/runner.ts";
import { largeMix, randomMix } from "../support/model/workload-mixes.ts";
import { adopted } from "../support/model/roll.ts";
import type { Scenario } from "../support/model/scenario.ts";
import { floorSeconds } from "./floor.ts";
import { type ModelResult, type RandomResult, spreadOf, sum } from "./results.ts";

const MB = 1e6;

/** Times each pass of the loop. Only a pass asks for the lock's state, and it decides before its first await. */
function timingTurns(ports: Ports, turnsMs: number[]): Ports {
  const { clock, lock } = ports;
  let asked = 0;
  const timed = (callback: () => void) => (): void => {
    const [askedBefore, startedAt] = [asked, performance.now()];
    callback();
    if (asked > askedBefore) turnsMs.push(performance.now() - startedAt);
  };
  const state: Ports["lock"]["state"] = () => {
    asked += 1;
    return lock.state();
  };
  return {
    ...ports,
    clock: { now: () => clock.now(), after: (delayMs, callback) => clock.after(delayMs, timed(callback)) },
    lock: { ...lock, state },
  };
}

/** Returns how long each turn took, and all that went wrong. */
async function roll(sim: Scenario): Promise<{ turnsMs: number[]; violations: string[] }> {
  const goal: Goal = sim.goal("workers", { rollout: { soak: "0" } });
  const { ports, signal } = sim.runner();
  const turnsMs: number[] = [];
  const runner = new Runner(timingTurns(ports, turnsMs), { cluster: "model", signal });
  const outcome = await sim.clock.run(runner.join(goal, { progress: () => undefined, notice: () => undefined }));
  if (outcome.kind !== "done") throw new Error(`The rollout did not finish: ${JSON.stringify(outcome)}`);
  await sim.clock.until(() => sim.checker.record().seconds !== undefined);
  return { turnsMs, violations: sim.checker.violations(goal) };
}

export async function measureModel(nodes: number): Promise<ModelResult> {
  const sim = await adopted(largeMix(nodes));
  const pods = sim.world.store.pods.size;
  globalThis.gc?.();
  const modelMB = process.memoryUsage().heapUsed / MB;
  const { turnsMs, violations } = await roll(sim);
  return {
    kind: "model",
    nodes,
    pods,
    decisions: turnsMs.length,
    decisionMs: spreadOf(turnsMs),
    totalDecisionMs: sum(turnsMs),
    peakMB: (process.resourceUsage().maxRSS * 1024) / MB,
    modelMB,
    movesPerPod: sim.checker.record().movesPerPod,
    violations,
  };
}

async function rollSeed(seed: number) {
  const plan = randomMix(seed);
  const sim = await adopted(plan);
  const { store, timing } = sim.world;
  const floor = floorSeconds({ nodes: store.nodes.size, timing, workloads: plan.workloads ?? [] });
  const { violations } = await roll(sim).catch((cause: unknown) => {
    throw new Error(`Seed ${seed}: ${String(cause)}`, { cause });
  });
  const { seconds = Number.NaN, movesPerPod } = sim.checker.record();
  return { seed, ratio: seconds / floor, movesPerPod, violations: violations.map((text) => `Seed ${seed}: ${text}`) };
}

export async function measureRandom(mixes: number): Promise<RandomResult> {
  const runs = [];
  for (let seed = 1; seed <= mixes; seed++) runs.push(await rollSeed(seed));
  const timesFloor = spreadOf(runs.map(({ ratio }) => ratio));
  return {
    kind: "random",
    mixes,
    timesFloor,
    worstSeed: runs.find(({ ratio }) => ratio === timesFloor.worst)?.seed ?? 0,
    movesPerPod: Math.max(...runs.map(({ movesPerPod }) => movesPerPod)),
    violations: runs.flatMap(({ violations }) => violations),
  };
}
