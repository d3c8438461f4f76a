import type { Point } from "./points.ts";
import type { Image } from "./round-settings.ts";

export interface Result {
  readonly round: number;
  readonly fault: string;
  readonly point: Point;
  readonly image: Image;
  readonly smallSurge: boolean;
  /** What showed that the fault struck. Without it the round has failed. */
  readonly proof: string | undefined;
  readonly ups: number;
  readonly cancels: number;
  readonly evictions: number;
  readonly serversRemoved: number;
  readonly seconds: number;
  readonly violations: readonly string[];
}

type Figure = (result: Result) => number;

const COLUMNS: Record<string, Figure> = {
  Rounds: () => 1,
  "Broken image": ({ image }) => Number(image !== "good"),
  Struck: ({ proof }) => Number(proof !== undefined),
  "`up`": ({ ups }) => ups,
  "`cancel`": ({ cancels }) => cancels,
  Evictions: ({ evictions }) => evictions,
  "Servers removed": ({ serversRemoved }) => serversRemoved,
  Seconds: ({ seconds }) => seconds,
  Failed: ({ violations }) => Number(violations.length > 0),
};

export function describeRound({ round, fault, point, image, proof, ups, seconds, violations }: Result): string {
  const verdict = violations.length > 0 ? "FAILED" : "ok";
  const head = `${round} ${verdict}: ${fault} at ${point}, ${image} image, ${ups} up, ${seconds.toFixed(0)} s`;
  return [`${head}: ${proof ?? "no proof that it struck"}`, ...violations].join("\n    ");
}

/** Markdown, with the sums for each fault. */
export function table(results: readonly Result[]): string {
  const rowOf = (name: string, rounds: readonly Result[]): string[] => [
    name,
    ...Object.values(COLUMNS).map((figure) => rounds.reduce((sum, result) => sum + figure(result), 0).toFixed(0)),
  ];
  const byFault = [...Map.groupBy(results, ({ fault }) => fault)].sort(([a], [b]) => a.localeCompare(b));
  const head = ["Fault", ...Object.keys(COLUMNS)];
  const rows = [...byFault.map(([fault, rounds]) => rowOf(fault, rounds)), rowOf("All", results)];
  const widths = head.map((title, column) => Math.max(title.length, ...rows.map((row) => row[column]?.length ?? 0)));
  return [head, widths.map((width) => "-".repeat(width)), ...rows]
    .map((row) => `| ${row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(" | ")} |`)
    .join("\n");
}
