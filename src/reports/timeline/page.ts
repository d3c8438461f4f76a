/** Renders a timeline as one HTML file that runs no script and loads nothing. */
import { TimeAxis, duration } from "./chart.ts";
import { type Content, type Markup, markup } from "./markup.ts";
import { nodesSection } from "./nodes-section.ts";
import { STYLE } from "./style.ts";
import type { Timeline } from "./timeline.ts";
import { totalsOf } from "./totals.ts";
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

function heading(timeline: Timeline, title: string, hidesEarlierRun: boolean): Markup {
  const { cluster, startedAt, outcome, message, incomplete } = timeline;
  const began = new Date(startedAt).toISOString().slice(0, 19).replace("T", " ");
  return markup`<h1>${title}: <span class="${outcome === "done" || outcome === "held" ? "good" : "bad"}">${outcomeLabel(timeline)}</span></h1>
<p>Cluster ${cluster} · began ${began} UTC</p>
${hidesEarlierRun && markup`<p>This run took over from an earlier one, whose work is not shown.</p>`}
${incomplete && markup`<p>There were too many servers or workloads to follow them all.</p>`}
${message !== undefined && markup`<pre>${message}</pre>`}`;
}

function summaryStats(timeline: Timeline, summaries: readonly AvailabilitySummary[]): Markup {
  const { added, removed, podsMoved, workloads, wentDown } = totalsOf(timeline, summaries);
  const entries: Record<string, Content> = {
    Time: duration(timeline.durationMs),
    "New servers": added,
    "Servers removed": removed,
    "Pods moved": podsMoved,
    "Workloads that went down": markup`<span class="${wentDown > 0 ? "bad" : "good"}">${wentDown}</span> <small>of ${workloads}</small>`,
  };
  return markup`<dl>${Object.entries(entries).map(([name, value]) => markup`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>\n`;
}

function waitsSection({ waits }: Timeline): Content {
  const rows = waits
    .filter(({ ms }) => ms >= MIN_WAIT_MS)
    .map(({ reason, ms }) => markup`<tr><td>${duration(ms)}</td><td>${reason}</td></tr>\n`);
  return rows.length > 0 && markup`<section><h2>Longest waits</h2><table>${rows}</table></section>\n`;
}

function runSections(timeline: Timeline): Markup {
  const axis = new TimeAxis(timeline.durationMs);
  const workloads = summarizeAvailability(timeline.workloads, axis);
  const sections = [nodesSection(timeline, axis), workloadsSection(workloads, axis), waitsSection(timeline)];
  return markup`${summaryStats(timeline, workloads)}${sections}`;
}

function page(title: string, body: Content): string {
  return markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title>
<style>${STYLE}</style>
</head>
<body>
${body}</body>
</html>
`.html;
}

export function renderTimeline(timeline: Timeline): string {
  const title = `Pool ${timeline.pool}`;
  return page(`${title}: ${outcomeLabel(timeline)}`, [
    heading(timeline, title, timeline.resumed),
    runSections(timeline),
  ]);
}

/** Each run has its own time axis, since days may lie between two runs that took minutes. */
export function renderRollout(headline: string, details: readonly string[], timelines: readonly Timeline[]): string {
  const runs = timelines.map((timeline, index) => [
    markup`<hr>`,
    heading(timeline, `Run ${index + 1}`, index === 0 && timeline.resumed),
    runSections(timeline),
  ]);
  return page(headline, [markup`<h1>${headline}</h1>\n`, details.map((line) => markup`<p>${line}</p>\n`), runs]);
}
