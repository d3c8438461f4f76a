/** The results as Markdown. */
import { pluralize } from "../../src/lib/text.ts";
import { markdownTable } from "../support/markdown-table.ts";
import { type Case, CASES } from "./cases.ts";
import type { Measurement, Results, SandboxResult, Verdict } from "./results.ts";
import { resultOf, targetsOf } from "./targets.ts";

type Row = readonly string[];

export const SANDBOX_TABLES = [...new Set(CASES.flatMap(({ table }) => table ?? []))];

const figure = (value: number, digits = 0): string =>
  value.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const seconds = (value: number): string => `${figure(value, 1)} s`;
const times = (value: number): string => `${figure(value, 2)}×`;

const table = (head: Row, rows: readonly Row[]): string[] => (rows.length > 0 ? [markdownTable(head, rows)] : []);

export function verdictOf({ violations, workloadsDown = 0 }: Verdict & { workloadsDown?: number }): string {
  if (workloadsDown > 0) return `${pluralize(workloadsDown, "workload")} went down`;
  return violations.length === 0 ? "clean" : pluralize(violations.length, "violation");
}

const runsOfKind = <Kind extends Measurement["kind"]>(results: Results, kind: Kind) =>
  CASES.flatMap((each) => {
    const result = resultOf(results, each.name, kind);
    return result ? [[each, result] as const] : [];
  });

export const runsOf = (results: Results, title: string): (readonly [Case, SandboxResult])[] =>
  runsOfKind(results, "sandbox").filter(([each]) => each.table === title);

function sandboxTable(results: Results, title: string): string[] {
  return table(
    [title, "Case", "Rollout", "Floor", "Ratio", "Whole command", "Moves per pod", "Referee"],
    runsOf(results, title).map(([each, run]) => [
      each.title,
      `\`${each.name}\``,
      seconds(run.seconds),
      `${figure(run.floorSeconds)} s`,
      times(run.seconds / run.floorSeconds),
      seconds(run.commandSeconds),
      figure(run.movesPerPod, 2),
      verdictOf(run),
    ]),
  );
}

const slowCloudTable = (results: Results): string[] =>
  table(
    ["Slow cloud, on the model", "Rollout", "Floor", "Ratio", "Moves per pod", "Judge"],
    runsOfKind(results, "modelTime").map(([{ title }, run]) => [
      title,
      ...[run.seconds, run.floorSeconds].map((value) => `${figure(value)} s`),
      times(run.seconds / run.floorSeconds),
      figure(run.movesPerPod, 2),
      verdictOf(run),
    ]),
  );

const decisionTable = (results: Results): string[] =>
  table(
    ["On the model", "Nodes", "Pods", "Decisions", "Median", "99th", "Worst", "All", "Peak memory", "Judge"],
    runsOfKind(results, "model").map(([{ title }, run]) => [
      title,
      ...[run.nodes, run.pods, run.decisions].map((count) => figure(count)),
      ...[run.decisionMs.median, run.decisionMs.p99, run.decisionMs.worst].map((ms) => `${figure(ms)} ms`),
      seconds(run.totalDecisionMs / 1000),
      `${figure(run.peakMB)} MB`,
      verdictOf(run),
    ]),
  );

const growthTable = (results: Results): string[] =>
  table(
    ["Growth, on the model", "Sizes", "The engine's CPU", "Ratio", "Its heap", "Ratio", "Judge"],
    runsOfKind(results, "growth").map(([{ title }, { small, large, ...run }]) => [
      title,
      `${figure(small.size)} and ${figure(large.size)}`,
      `${figure(small.cpuSeconds, 1)} and ${seconds(large.cpuSeconds)}`,
      times(large.cpuSeconds / small.cpuSeconds),
      `${figure(small.heapMB, 1)} and ${figure(large.heapMB, 1)} MB`,
      times(large.heapMB / small.heapMB),
      verdictOf(run),
    ]),
  );

const estimateTable = (results: Results): string[] =>
  table(
    ["Estimates", "Within 10%", "Median error", "99th", "Worst", "Judge"],
    runsOfKind(results, "estimate").map(([, { error, ...run }]) => [
      figure(run.mixes),
      ...[1 - run.missed, error.median, error.p99, error.worst].map((share) => `${figure(100 * share, 1)}%`),
      verdictOf(run),
    ]),
  );

function randomTable(results: Results): string[] {
  return table(
    ["Seeded mixes", "Median, of its floor", "99th", "Worst", "Most moves per pod", "Judge"],
    runsOfKind(results, "random").map(
      ([
        ,
        {
          timesFloor: { median, p99, worst },
          ...run
        },
      ]) => [
        figure(run.mixes),
        times(median),
        times(p99),
        `${times(worst)} (seed ${run.worstSeed})`,
        figure(run.movesPerPod, 2),
        verdictOf(run),
      ],
    ),
  );
}

function targetTable(results: Results): string[] {
  return table(
    ["Target", "Measured", "Limit", "Met"],
    targetsOf(results).map(({ what, measured, limit, unit, met }) => [
      what,
      ...[measured, limit].map((value) => figure(value, unit === "×" ? 2 : 0) + unit),
      met ? "yes" : "no",
    ]),
  );
}

function conditions(results: Results): string[] {
  const runs = Object.values(results).filter((result) => result !== undefined);
  const sentences = runs.map(({ date, machine, timeScale }) => {
    const scale = timeScale === 1 ? "" : `, with durations scaled by ${timeScale}`;
    return `Measured on ${date}: ${machine}${scale}.`;
  });
  return [...new Set(sentences)];
}

export const report = (results: Results): string =>
  [
    ...SANDBOX_TABLES.flatMap((title) => sandboxTable(results, title)),
    ...[slowCloudTable, randomTable, estimateTable, decisionTable, growthTable, targetTable, conditions].flatMap(
      (part) => part(results),
    ),
  ].join("\n\n");

/** Where one run's seconds and requests went. */
export const details = ({ timeline, requests = {} }: SandboxResult): string =>
  [
    ...timeline.map((milestone) => `${figure(milestone.seconds, 2).padStart(9)} s  ${milestone.what}`),
    ...Object.entries(requests).map(([kind, count]) => `${figure(count).padStart(9)} ×  ${kind}`),
  ].join("\n");
