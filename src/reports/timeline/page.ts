/** Renders a timeline as one HTML file that runs no script and loads nothing. */
import { TimeAxis, duration } from "./chart.ts";
import { type Content, type Markup, markup } from "./markup.ts";
import { nodesSection } from "./nodes-section.ts";
import { STYLE } from "./style.ts";
import type { Timeline } from "./timeline.ts";
import { summarizeAvailability, type AvailabilitySummary, workloadsSection } from "./workloads-section.ts";

/** A shorter wait is not worth listing. */
const MIN_WAIT_MS = 1000;

const OUTCOME_LABELS: Record<Timeline["outcome"], string> = {
  done: "completed",
  rolledBack: "rolled back",
  stopped: "stopped",
  held: "held",
};

/** The engine reports a rollback that the operator asked for as done, but the page calls it a rollback. */
const outcomeLabel = ({ outcome, stages }: Timeline): string =>
  OUTCOME_LABELS[outcome === "done" && stages.at(-1)?.rollingBack ? "rolledBack" : outcome];

function heading(timeline: Timeline): Markup {
  const { pool, cluster, startedAt, outcome, message, resumed, incomplete } = timeline;
  const began = new Date(startedAt).toISOString().slice(0, 19).replace("T", " ");
  return markup`<h1>Pool ${pool}: <span class="${outcome === "done" || outcome === "held" ? "good" : "bad"}">${outcomeLabel(timeline)}</span></h1>
<p>Cluster ${cluster} · began ${began} UTC</p>
${resumed && markup`<p>This run took over from an earlier one, whose work is not shown.</p>`}
${incomplete && markup`<p>There were too many servers or workloads to follow them all.</p>`}
${message !== undefined && markup`<pre>${message}</pre>`}`;
}

function summaryStats({ durationMs, lanes }: Timeline, workloads: readonly AvailabilitySummary[]): Markup {
  const down = workloads.filter(({ downMs }) => downMs !== undefined).length;
  const isRemoved = (state?: string): boolean => state === "removing" || state === "gone";
  const entries: Record<string, Content> = {
    Time: duration(durationMs),
    "New servers": lanes.filter(({ isNew }) => isNew).length,
    "Servers removed": lanes.filter(({ states }) => isRemoved(states.at(-1)?.state)).length,
    "Pods moved": lanes.reduce((sum, { podsMoved }) => sum + podsMoved, 0),
    "Workloads that went down": markup`<span class="${down > 0 ? "bad" : "good"}">${down}</span> <small>of ${workloads.length}</small>`,
  };
  return markup`<dl>${Object.entries(entries).map(([name, value]) => markup`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>\n`;
}

function waitsSection({ waits }: Timeline): Content {
  const rows = waits
    .filter(({ ms }) => ms >= MIN_WAIT_MS)
    .map(({ reason, ms }) => markup`<tr><td>${duration(ms)}</td><td>${reason}</td></tr>\n`);
  return rows.length > 0 && markup`<section><h2>Longest waits</h2><table>${rows}</table></section>\n`;
}

export function renderTimeline(timeline: Timeline): string {
  const axis = new TimeAxis(timeline.durationMs);
  const workloads = summarizeAvailability(timeline.workloads, axis);
  const sections = [nodesSection(timeline, axis), workloadsSection(workloads, axis), waitsSection(timeline)];
  return markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Pool ${timeline.pool}: ${outcomeLabel(timeline)}</title>
<style>${STYLE}</style>
</head>
<body>
${heading(timeline)}${summaryStats(timeline, workloads)}${sections}</body>
</html>
`.html;
}
