import type { RefereeRecord } from "./record.ts";
import { type Limits, violations } from "./violations.ts";

function table(rows: readonly (readonly (string | number)[])[]): string[] {
  const widthOf = (column: number): number => Math.max(...rows.map((row) => String(row[column]).length));
  const pad = (cell: string | number, column: number): string =>
    column === 0 ? String(cell).padEnd(widthOf(column)) : String(cell).padStart(widthOf(column));
  return rows.map((row) => row.map(pad).join("  "));
}

/** The record for a person to read, ending in the verdict under these limits. */
export function formatRecord(record: RefereeRecord, limits: Limits = {}): string {
  const { removals, firstRequestAtMs = 0, finishedAtMs } = record;
  const workloads = Object.entries(record.workloads)
    .toSorted(([a], [b]) => a.localeCompare(b))
    .map(([id, { desired, lowestReady, ready, evictions }]) => [id, desired, lowestReady, ready, evictions]);
  const stranded = removals.filter(({ wasRunning }) => wasRunning).flatMap(({ pods }) => pods);
  const figures = [
    ["Servers at the start, at the peak", `${record.serversAtStart}, ${record.peakServers}`],
    ["Servers requested, removed", `${record.serversRequested}, ${removals.length}`],
    ["Fewest Ready nodes", record.lowestReadyNodes],
    ["Pods on a server when it was removed", stranded.length],
    ["Budgets broken", record.budgetsBroken.length],
    ["Evictions", record.evictions.length],
    ["Moves per pod", record.movesPerPod === 0 ? "-" : record.movesPerPod.toFixed(2)],
    [
      "Time to replace",
      finishedAtMs === undefined ? "-" : `${((finishedAtMs - firstRequestAtMs) / 1000).toFixed(1)} s`,
    ],
  ];
  const found = violations(record, limits);
  return [
    ...table([["Workload", "Desired", "Lowest ready", "Ready now", "Evictions"], ...workloads]),
    "",
    ...table(figures),
    "",
    ...(found.length === 0 ? ["No violations."] : ["Violations:", ...found.map((line) => `- ${line}`)]),
  ].join("\n");
}
