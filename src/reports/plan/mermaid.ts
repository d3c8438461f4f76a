import type { PoolPlan } from "../../engine/forecast/plan.ts";
import { escapeMermaid } from "../escape.ts";

const HOUR_SECONDS = 3600;
const DAY_SECONDS = 24 * HOUR_SECONDS;

/** Mermaid reads and prints a date in the viewer's time zone, so the chart starts at midnight for every viewer. */
const formatTimestamp = (seconds: number): string =>
  new Date(Date.UTC(2001, 0, 1) + Math.round(seconds) * 1000).toISOString().slice(0, 19).replace("T", " ");

function axisFormatFor(seconds: number): string {
  if (seconds < HOUR_SECONDS) return "%M:%S";
  return seconds < DAY_SECONDS ? "%Hh%M" : "day %-j %Hh";
}

/** A Gantt chart with a section for each pool, or nothing if no pool has a timeline. */
export function ganttChart(pools: readonly PoolPlan[]): string[] {
  const timed = pools.filter(({ timeline }) => timeline.length > 0);
  if (timed.length === 0) return [];
  const end = Math.max(...timed.map(({ timeline }) => timeline.at(-1)?.endSeconds ?? 0));
  const rows = timed.flatMap(({ name, timeline }) => [
    `  section ${escapeMermaid(name)}`,
    ...timeline.map(({ phase, startSeconds, endSeconds }) => {
      const length = Math.max(1, Math.round(endSeconds) - Math.round(startSeconds));
      return `  ${phase} : ${formatTimestamp(startSeconds)}, ${length}s`;
    }),
  ]);
  const head = ["gantt", "  dateFormat YYYY-MM-DD HH:mm:ss", `  axisFormat ${axisFormatFor(end)}`, "  todayMarker off"];
  return [["```mermaid", ...head, ...rows, "```"].join("\n")];
}
