/** The figures that the product is held to, each worked out from the results at hand. */
import { DIRECTIONS } from "./model/scale.ts";
import { type Measurement, type Results, sum } from "./results.ts";

export interface Target {
  readonly what: string;
  readonly measured: number;
  readonly limit: number;
  readonly unit: string;
  /** A target is met only if the product's run also kept every promise. */
  readonly met: boolean;
}

type Of<Kind> = Extract<NonNullable<Results[string]>, { kind: Kind }>;

export function resultOf<Kind extends Measurement["kind"]>(
  results: Results,
  name: string,
  kind: Kind,
): Of<Kind> | undefined {
  const result = results[name];
  return result?.kind === kind ? (result as Of<Kind>) : undefined;
}

const MAX_MOVES_PER_POD = 1.05;

function target(what: string, run: Measurement, [measured, limit]: readonly [number, number], unit = "×"): Target {
  const isClean = run.violations.length === 0 && run.movesPerPod <= MAX_MOVES_PER_POD;
  return { what, measured, limit, unit, met: isClean && measured <= limit };
}

const FLOORS = [
  ["surge-100", 1.1, "Standard mix, maxSurge 100%"],
  ["surge-25", 1.1, "Standard mix, maxSurge 25%"],
  ["crowded-100", 1.1, "Crowded mix, maxSurge 100%"],
  ["crowded-3", 1.1, "Crowded mix, maxSurge 25%"],
  ["slow-cloud", 1.15, "Slow cloud, maxSurge 10%"],
] as const;

const COMPARISONS = [
  ["surge-100", "kubectl-all", 1, "Standard mix, against kubectl all at once"],
  ["surge-25", "kubectl-waves", 0.8, "Standard mix, against kubectl in waves"],
  ["auto", "kubectl-single", 0.55, "Standard mix, auto, against kubectl node by node"],
  ["crowded-3", "crowded-kubectl-waves", 1, "Crowded mix, against kubectl in waves"],
  ["three-pools", "surge-100", 1.1, "Three pools of 4, against one of 12"],
  ["machines-100", "cluster-api-100", 0.7, "Against Cluster API, maxSurge 100%"],
  ["machines-25", "cluster-api-25", 0.7, "Against Cluster API, maxSurge 25%"],
  ["machines-1", "cluster-api-1", 0.7, "Against Cluster API, maxSurge 1"],
  ["slow-cloud-auto", "slow-cloud", 0.6, "Slow cloud, with auto against without"],
] as const;

function speedTargets(results: Results): Target[] {
  const timed = (name: string) => resultOf(results, name, "sandbox") ?? resultOf(results, name, "modelTime");
  const full = resultOf(results, "surge-100", "sandbox");
  return [
    ...(full
      ? [target("Standard mix, against the simple floor", full, [full.seconds / full.simpleFloorSeconds, 1.2])]
      : []),
    ...FLOORS.flatMap(([name, limit, what]) => {
      const run = timed(name);
      return run ? target(`${what}, against its floor`, run, [run.seconds / run.floorSeconds, limit]) : [];
    }),
    ...COMPARISONS.flatMap(([name, other, limit, what]) => {
      const [ours, theirs] = [timed(name), timed(other)];
      if (!ours || theirs?.timeScale !== ours.timeScale) return [];
      return [target(what, ours, [ours.seconds / theirs.seconds, limit])];
    }),
  ];
}

function largeTargets(results: Results): Target[] {
  const run = resultOf(results, "large", "sandbox");
  if (!run?.requests || run.providerPeakMB === undefined) return [];
  const { nodes, podsMoved, requests, providerPeakMB } = run;
  return [
    target(`${nodes} nodes: requests`, run, [sum(Object.values(requests)), 1.5 * podsMoved + 15 * nodes], ""),
    target(`${nodes} nodes: the provider's peak memory`, run, [providerPeakMB, 400], " MB"),
  ];
}

function decisionTargets(results: Results): Target[] {
  const run = resultOf(results, "decisions", "model");
  if (!run) return [];
  return [
    target("5,000 nodes: 99 in 100 decisions", run, [run.decisionMs.p99, 250], " ms"),
    target("5,000 nodes: worst decision", run, [run.decisionMs.worst, 1000], " ms"),
  ];
}

function memoryTargets(results: Results): Target[] {
  const run = resultOf(results, "small-heap", "model");
  return run
    ? [target("5,000 nodes: peak memory with a small heap, model included", run, [run.peakMB, 1500], " MB")]
    : [];
}

const growthTargets = (results: Results): Target[] =>
  DIRECTIONS.flatMap(({ name, title }) => {
    const run = resultOf(results, name, "growth");
    if (!run) return [];
    const { small, large } = run;
    const growth = Math.max(large.cpuSeconds / small.cpuSeconds, large.heapMB / small.heapMB);
    return target(`${title}: cost of ten times the size`, run, [growth, 15]);
  });

/** Some seeded mixes have no surge, so their pods may move twice. */
function estimateTargets(results: Results): Target[] {
  const run = resultOf(results, "estimates", "estimate");
  return run
    ? [target("Estimates that are off by over 10%", { ...run, movesPerPod: 1 }, [100 * run.missed, 10], "%")]
    : [];
}

export const targetsOf = (results: Results): Target[] =>
  [speedTargets, estimateTargets, largeTargets, decisionTargets, memoryTargets, growthTargets].flatMap((targets) =>
    targets(results),
  );
