import { markdownTable } from "../support/markdown-table.ts";
import type { Point, RoundSettings } from "./round-settings.ts";

interface FaultResult {
  readonly name: string;
  readonly point: Point;
  readonly hasStruck: boolean;
  /** What showed that it struck, or else why it missed. */
  readonly proof: string;
}

export interface Result extends Omit<RoundSettings, "seed"> {
  readonly setup: string;
  readonly faults: readonly FaultResult[];
  readonly ups: number;
  readonly cancels: number;
  readonly evictions: number;
  readonly seconds: number;
  readonly violations: readonly string[];
}

const struck = ({ faults }: Result): FaultResult[] => faults.filter(({ hasStruck }) => hasStruck);

const COLUMNS: Record<string, (result: Result) => number> = {
  Rounds: () => 1,
  "Broken image": ({ image }) => Number(image !== "good"),
  "Two faults": (result) => Number(struck(result).length === 2),
  "No fault": (result) => Number(struck(result).length === 0),
  Runs: ({ ups }) => ups,
  Cancels: ({ cancels }) => cancels,
  Evictions: ({ evictions }) => evictions,
  Seconds: ({ seconds }) => seconds,
  Failed: ({ violations }) => Number(violations.length > 0),
};

export function describeRound({
  round,
  setup,
  image,
  pace,
  hasChanges,
  faults,
  ups,
  seconds,
  violations,
}: Result): string {
  const verdict = violations.length > 0 ? "FAILED" : "ok";
  const settings = [setup, `${image} image`, pace, ...(hasChanges ? ["changing workloads"] : [])].join(", ");
  return [
    `${round} ${verdict}: ${settings}, ${ups} up, ${seconds.toFixed(0)} s`,
    ...faults.map(({ name, point, hasStruck, proof }) => `${name} at ${point}${hasStruck ? "" : " missed"}: ${proof}`),
    ...violations,
  ].join("\n    ");
}

/** Markdown, with the sums for each set-up, and for each fault over the rounds in which it struck. */
export function tables(results: readonly Result[]): string {
  const rowOf = (name: string, rounds: readonly Result[]): string[] => [
    name,
    ...Object.values(COLUMNS).map((figure) => rounds.reduce((sum, result) => sum + figure(result), 0).toFixed(0)),
  ];
  const rowsBy = (namesOf: (result: Result) => string[]): string[][] =>
    [...new Set(results.flatMap(namesOf))].sort().map((name) =>
      rowOf(
        name,
        results.filter((each) => namesOf(each).includes(name)),
      ),
    );
  return [
    markdownTable(
      ["Fault", ...Object.keys(COLUMNS)],
      rowsBy((result) => struck(result).map(({ name }) => name)),
    ),
    markdownTable(["Set-up", ...Object.keys(COLUMNS)], [...rowsBy(({ setup }) => [setup]), rowOf("All", results)]),
  ].join("\n\n");
}
