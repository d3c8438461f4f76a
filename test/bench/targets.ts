/** The figures that the product is held to, each worked out from the results at hand. */
import { type Measurement, type ModelResult, type Results, sum } from "./results.ts";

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
  return { what, measured, limit, unit, met: isClean && measured < limit };
}

const COMPARISONS = [
  ["surge-100", "kubectl-all", 1, "maxSurge 100%, against kubectl all at once"],
  ["surge-25", "kubectl-waves", 0.8, "maxSurge 25%, against kubectl in waves"],
  ["three-pools", "surge-100", 1.1, "Three pools of 4, against one of 12"],
] as const;

function speedTargets(results: Results): Target[] {
  const full = resultOf(results, "surge-100", "sandbox");
  return [
    ...(full ? [target("maxSurge 100%, against the floor", full, [full.seconds / full.floorSeconds, 1.2])] : []),
    ...COMPARISONS.flatMap(([name, other, limit, what]) => {
      const [ours, theirs] = [resultOf(results, name, "sandbox"), resultOf(results, other, "sandbox")];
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

const COSTS: Readonly<Record<string, (result: ModelResult) => number>> = {
  "median decision": ({ decisionMs }) => decisionMs.median,
  "99th percentile": ({ decisionMs }) => decisionMs.p99,
  "all decisions": ({ totalDecisionMs }) => totalDecisionMs,
  "peak memory": ({ peakMB }) => peakMB,
};

function modelTargets(results: Results): Target[] {
  const [small, large] = [resultOf(results, "model-500", "model"), resultOf(results, "model-5000", "model")];
  if (!large) return [];
  return [
    target("5,000 nodes: worst decision", large, [large.decisionMs.worst, 250], " ms"),
    target("5,000 nodes: peak memory, model included", large, [large.peakMB, 1500], " MB"),
    ...Object.entries(COSTS).flatMap(([what, costOf]) =>
      small ? [target(`5,000 nodes against 500: ${what}`, large, [costOf(large) / costOf(small), 15])] : [],
    ),
  ];
}

export const targetsOf = (results: Results): Target[] =>
  [speedTargets, largeTargets, modelTargets].flatMap((targets) => targets(results));
