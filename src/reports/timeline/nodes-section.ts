/** Draws the phases of the run, and under them a lane for each server. */
import { pluralize } from "../../lib/text.ts";
import { phaseLabel } from "../progress.ts";
import { type TimeAxis, legend, row } from "./chart.ts";
import { type Markup, markup } from "./markup.ts";
import type { NodeLane, TimelineNodeState, Timeline } from "./timeline.ts";

/** A larger group is drawn in thin lanes with no names, and a still larger one as a sample. */
const MAX_NAMED = 24;
const MAX_DRAWN = 250;
/** Each letter of a phase's name needs this percentage of the width. */
const LETTER_WIDTH = 1.1;

const STATE_LABELS = {
  booting: "booting",
  proving: "being proven",
  "serving new": "serving, new",
  serving: "serving, old",
  fenced: "fenced",
  draining: "draining",
  drained: "drained",
  removing: "being removed",
  down: "down",
} as const;

type BarKind = keyof typeof STATE_LABELS;

const barKindOf = ({ isNew }: NodeLane, state: Exclude<TimelineNodeState, "gone">): BarKind =>
  state === "serving" && isNew ? "serving new" : state;

const wasDown = ({ states }: NodeLane): boolean => states.some(({ state }) => state === "down");

function rolloutTimeOf({ states, isNew }: NodeLane): number {
  const milestones = isNew ? ["serving"] : ["draining", "drained", "removing"];
  return states.find(({ state }) => milestones.includes(state))?.at ?? Number.MAX_SAFE_INTEGER;
}

const endOf = ({ states }: NodeLane): number => states.at(-1)?.at ?? 0;

const byRolloutOrder = (a: NodeLane, b: NodeLane): number =>
  rolloutTimeOf(a) - rolloutTimeOf(b) || endOf(a) - endOf(b) || a.name.localeCompare(b.name, "en", { numeric: true });

/** Picks evenly spaced lanes, and adds those of the servers that were down. */
function sampleOf(lanes: readonly NodeLane[]): NodeLane[] {
  const stride = Math.ceil(lanes.length / MAX_DRAWN);
  const down = new Set(lanes.filter(wasDown).slice(0, MAX_DRAWN));
  return lanes.filter((lane, index) => index % stride === 0 || down.has(lane));
}

function laneRow(lane: NodeLane, axis: TimeAxis, isNamed: boolean): Markup {
  const bars = axis.spans(lane.states).map(({ state, ...span }) => {
    if (state === "gone" || span.to === span.from) return undefined;
    const kind = barKindOf(lane, state);
    return axis.bar(span, { kind, title: `${lane.name}, ${STATE_LABELS[kind]}` });
  });
  if (!isNamed) return row({ kind: "thin", label: "", track: bars });
  const ticks = [...new Set(lane.podMoveTimes.map((at) => axis.x(at)))].map((x) => markup`<u style="left:${x}%"></u>`);
  const figure = lane.podsMoved > 0 && `${pluralize(lane.podsMoved, "pod")} moved`;
  return row({ kind: "lane", label: lane.name, title: lane.name, track: [bars, ticks], figure });
}

function groupRows(lanes: readonly NodeLane[], { imageNames }: Timeline, axis: TimeAxis): Markup {
  const drawn = sampleOf(lanes.toSorted(byRolloutOrder));
  const images = new Set(lanes.map(({ imageId }) => imageNames.get(imageId ?? "") ?? imageId ?? "unknown"));
  const count = pluralize(lanes.length, "server") + (drawn.length < lanes.length ? `, ${drawn.length} drawn` : "");
  const heading = markup`<h3>${lanes[0]?.group} <small>image ${[...images].join(", ")} · ${count}</small></h3>\n`;
  return markup`${heading}${drawn.map((lane) => laneRow(lane, axis, lanes.length <= MAX_NAMED))}`;
}

function phaseRow({ stages }: Timeline, axis: TimeAxis): Markup {
  const bars = axis.spans(stages).map(({ phase, rollingBack, ...span }) =>
    axis.bar(span, {
      kind: rollingBack ? "phase back" : "phase",
      title: phaseLabel({ phase, rollingBack }),
      text: axis.x(span.to - span.from) >= phase.length * LETTER_WIDTH && phase,
    }),
  );
  return row({ kind: "phases", label: "Phase", track: bars });
}

export function nodesSection(timeline: Timeline, axis: TimeAxis): Markup {
  const { lanes, stages } = timeline;
  const oldFirst = lanes.toSorted((a, b) => Number(a.isNew) - Number(b.isNew));
  const groups = [...Map.groupBy(oldFirst, ({ group }) => group).values()];
  const seen = new Set<string>(
    lanes.flatMap((lane) =>
      axis
        .spans(lane.states)
        .flatMap(({ state, from, to }) => (state === "gone" || from === to ? [] : barKindOf(lane, state))),
    ),
  );
  const keys = Object.entries<string>(STATE_LABELS).filter(([kind]) => seen.has(kind));
  if (groups.some((group) => group.length <= MAX_NAMED && group.some(({ podsMoved }) => podsMoved > 0))) {
    keys.push(["tick", "a pod leaves"]);
  }
  if (stages.some(({ rollingBack }) => rollingBack)) keys.push(["phase back", "rolling back"]);
  const rows = [phaseRow(timeline, axis), groups.map((group) => groupRows(group, timeline, axis))];
  return markup`<section><h2>Nodes</h2>${legend(keys)}${axis.chart(rows)}</section>\n`;
}
