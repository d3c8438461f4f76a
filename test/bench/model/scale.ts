/** What the engine costs on the in-memory model, at sizes that the sandbox cannot reach. */
import { adopted } from "../../support/model/roll.ts";
import type { Scenario, ScenarioSpec } from "../../support/model/scenario.ts";
import { largeMix } from "../../support/model/workload-mixes.ts";
import { daemonSet, deployment, type WorkloadSpec } from "../../support/model/workloads.ts";
import { type EngineCost, type GrowthResult, type ModelResult, spreadOf, sum, type Verdict } from "../results.ts";
import { EngineProfiler, watchingDecisions } from "./engine-cost.ts";
import { rollAndJudge, worstOf } from "./scenario.ts";

const MB = 1e6;

/** One way in which a cluster grows. */
export interface Direction {
  readonly name: string;
  readonly title: string;
  /** The smaller of the two sizes. The other is ten times that. */
  readonly size: number;
  readonly mixOf: (size: number) => ScenarioSpec;
}

const mixOf = (nodes: number, workloads: readonly WorkloadSpec[]): ScenarioSpec => ({
  pools: { workers: nodes },
  workloads: [daemonSet("network"), ...workloads],
});

const pairs = (count: number): WorkloadSpec[] =>
  Array.from({ length: count }, (_, at) => deployment(`pair${at}`, 2, { maxUnavailable: 1 }));

export const DIRECTIONS: readonly Direction[] = [
  { name: "more-full-nodes", title: "Nodes with 30 pods each", size: 500, mixOf: largeMix },
  {
    name: "more-anti-affinity",
    title: "One Deployment with a pod on each node",
    size: 500,
    mixOf: (nodes) => mixOf(nodes, [deployment("edge", nodes, { onePerNode: true, maxUnavailable: "25%" })]),
  },
  { name: "more-empty-nodes", title: "Nearly empty nodes", size: 1000, mixOf: (nodes) => mixOf(nodes, pairs(10)) },
  {
    name: "more-budgets",
    title: "Budgets of two pods each",
    size: 500,
    mixOf: (budgets) => mixOf(Math.ceil(budgets / 10), pairs(budgets)),
  },
];

const rollWatched = (sim: Scenario, onDecision: (ms: number) => void): Promise<Verdict> =>
  rollAndJudge(sim, sim.goal("workers", { rollout: { soak: "0" } }), (ports) => watchingDecisions(ports, onDecision));

export async function measureDecisions(nodes: number): Promise<ModelResult> {
  const sim = await adopted(largeMix(nodes));
  const pods = sim.world.store.pods.size;
  const decisionsMs: number[] = [];
  const { movesPerPod, violations } = await rollWatched(sim, (ms) => decisionsMs.push(ms));
  return {
    kind: "model",
    nodes,
    pods,
    decisions: decisionsMs.length,
    decisionMs: spreadOf(decisionsMs),
    totalDecisionMs: sum(decisionsMs),
    peakMB: (process.resourceUsage().maxRSS * 1024) / MB,
    movesPerPod,
    violations,
  };
}

async function costAt({ mixOf }: Direction, size: number): Promise<EngineCost & Verdict> {
  const sim = await adopted(mixOf(size));
  const profiler = new EngineProfiler();
  let decisions = 0;
  const verdict = await rollWatched(sim, () => {
    // Each weighing takes a full garbage collection, so they get rarer as the rollout goes on.
    if (Number.isInteger(Math.sqrt(++decisions) / 3)) profiler.weighHeap();
  });
  const { cpuSeconds, heapBytes } = profiler.stop();
  return { size, cpuSeconds, heapMB: heapBytes / MB, ...verdict };
}

export async function measureGrowth(direction: Direction): Promise<GrowthResult> {
  // The compiler's warm-up would otherwise flatter the ratio.
  await costAt(direction, direction.size);
  const [small, large] = [await costAt(direction, direction.size), await costAt(direction, 10 * direction.size)];
  return { kind: "growth", small, large, ...worstOf([small, large]) };
}
