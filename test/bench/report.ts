/** The results as Markdown, whose tables are padded so that they also read well in a terminal. */
import { pluralize } from "../../src/lib/text.ts";
import { type Case, CASES } from "./cases.ts";
import { CROWDED, LARGE, type Mix, STANDARD } from "./mixes.ts";
import type { Results, SandboxResult, Verdict } from "./results.ts";
import { resultOf, targetsOf } from "./targets.ts";

type Row = readonly string[];

export const MIX_TITLES = new Map<Mix, string>([
  [STANDARD, "Standard mix"],
  [CROWDED, "Crowded mix"],
  [LARGE, "Large cluster"],
]);

const figure = (value: number, digits = 0): string =>
  value.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const seconds = (value: number): string => `${figure(value, 1)} s`;
const times = (value: number): string => `${figure(value, 2)}×`;

function table(head: Row, rows: readonly Row[]): string[] {
  if (rows.length === 0) return [];
  const widths = head.map((_, column) => Math.max(3, ...[head, ...rows].map((row) => row[column]?.length ?? 0)));
  const line = (row: Row): string => `| ${widths.map((width, at) => (row[at] ?? "").padEnd(width)).join(" | ")} |`;
  return [[head, widths.map((width) => "-".repeat(width)), ...rows].map(line).join("\n")];
}

export function verdictOf({ violations, workloadsDown = 0 }: Verdict & { workloadsDown?: number }): string {
  if (workloadsDown > 0) return `${pluralize(workloadsDown, "workload")} went down`;
  return violations.length === 0 ? "clean" : pluralize(violations.length, "violation");
}

export const runsOf = (results: Results, mix: Mix): (readonly [Case, SandboxResult])[] =>
  CASES.filter((each) => each.mix === mix).flatMap((each) => {
    const result = resultOf(results, each.name, "sandbox");
    return result ? [[each, result] as const] : [];
  });

function sandboxTable(results: Results, mix: Mix, title: string): string[] {
  return table(
    [title, "Case", "Rollout", "Floor", "Ratio", "Whole command", "Moves per pod", "Referee"],
    runsOf(results, mix).map(([each, run]) => [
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

function modelTable(results: Results): string[] {
  const runs = CASES.flatMap(({ name }) => resultOf(results, name, "model") ?? []);
  return table(
    [
      "Nodes on the model",
      "Pods",
      "Decisions",
      "Median",
      "99th",
      "Worst",
      "All",
      "Peak memory",
      "Heap at rest",
      "Judge",
    ],
    runs.map((run) => [
      ...[run.nodes, run.pods, run.decisions].map((count) => figure(count)),
      ...[run.decisionMs.median, run.decisionMs.p99, run.decisionMs.worst].map((ms) => `${figure(ms, 1)} ms`),
      seconds(run.totalDecisionMs / 1000),
      ...[run.peakMB, run.modelMB].map((size) => `${figure(size)} MB`),
      verdictOf(run),
    ]),
  );
}

function randomTable(results: Results): string[] {
  const runs = CASES.flatMap(({ name }) => resultOf(results, name, "random") ?? []);
  return table(
    ["Seeded mixes", "Median, of its floor", "99th", "Worst", "Most moves per pod", "Judge"],
    runs.map(({ timesFloor: { median, p99, worst }, ...run }) => [
      figure(run.mixes),
      times(median),
      times(p99),
      `${times(worst)} (seed ${run.worstSeed})`,
      figure(run.movesPerPod, 2),
      verdictOf(run),
    ]),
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
    ...[...MIX_TITLES].flatMap(([mix, title]) => sandboxTable(results, mix, title)),
    ...[modelTable, randomTable, targetTable, conditions].flatMap((part) => part(results)),
  ].join("\n\n");

/** Where one run's seconds and requests went. */
export const details = ({ timeline, requests = {} }: SandboxResult): string =>
  [
    ...timeline.map((milestone) => `${figure(milestone.seconds, 2).padStart(9)} s  ${milestone.what}`),
    ...Object.entries(requests).map(([kind, count]) => `${figure(count).padStart(9)} ×  ${kind}`),
  ].join("\n");
