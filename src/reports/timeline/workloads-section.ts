/** Draws each workload's ready pods over time, with the worst affected first. */
import { pluralize } from "../../lib/text.ts";
import { type TimeAxis, duration, legend, rounded, row } from "./chart.ts";
import { type Markup, markup } from "./markup.ts";
import { type WorkloadAvailability, lowestOf, type ReadinessSample, readyShareOf } from "./timeline.ts";

const MAX_OPEN = 15;
const MAX_DRAWN = 500;

export interface AvailabilitySummary extends WorkloadAvailability {
  readonly lowest: ReadinessSample;
  /** How long the workload had no ready pod. This is undefined if it never lost its last one. */
  readonly downMs: number | undefined;
  readonly wasDownAlready: boolean;
}

const isDown = ({ ready, wanted }: ReadinessSample): boolean => ready === 0 && wanted > 0;

export function summarizeAvailability(
  workloads: readonly WorkloadAvailability[],
  axis: TimeAxis,
): AvailabilitySummary[] {
  const summaries = workloads.map((workload) => {
    const spans = axis.spans(workload.samples);
    const firstUp = spans.findIndex(({ ready }) => ready > 0);
    const outages = firstUp < 0 ? [] : spans.slice(firstUp).filter(isDown);
    const downMs = outages.length > 0 ? outages.reduce((sum, { from, to }) => sum + to - from, 0) : undefined;
    return { ...workload, lowest: lowestOf(workload.samples), downMs, wasDownAlready: firstUp !== 0 };
  });
  return summaries.sort(
    (a, b) =>
      (b.downMs ?? -1) - (a.downMs ?? -1) ||
      readyShareOf(a.lowest) - readyShareOf(b.lowest) ||
      a.id.localeCompare(b.id, "en", { numeric: true }),
  );
}

function availabilityLabel({ lowest, downMs, wasDownAlready }: AvailabilitySummary): Markup {
  if (downMs !== undefined) return markup`<strong class="bad">down for ${duration(downMs)}</strong>`;
  if (wasDownAlready) return markup`down at the start`;
  return readyShareOf(lowest) === 1 ? markup`always all ready` : markup`lowest ${lowest.ready} of ${lowest.wanted}`;
}

function plotOf({ samples, required }: AvailabilitySummary, axis: TimeAxis): Markup {
  const spans = axis.spans(samples);
  const y = (share: number): number => rounded(100 - 100 * share);
  const steps = spans.map((span) => `V${y(readyShareOf(span))}H${axis.x(span.to)}`).join("");
  const { at = 0, wanted = 0 } = samples[0] ?? {};
  const left = axis.x(at);
  const floor = required ? y(Math.min(1, required / wanted)) : undefined;
  const paths = [
    markup`<path class="missing" d="M${left} 0${steps}V0Z"/><path class="ready" d="M${left} 100${steps}V100Z"/>`,
    floor !== undefined && markup`<path class="floor" d="M${left} ${floor}H100"/>`,
  ];
  const outages = spans.filter(isDown).map((span) => axis.bar(span, { kind: "down", title: "no pod ready" }));
  return markup`<svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">${paths}</svg>${outages}`;
}

function workloadRow(workload: AvailabilitySummary, axis: TimeAxis): Markup {
  const { id, required } = workload;
  const [kind, ...name] = id.split(" ");
  return row({
    kind: "workload",
    label: markup`${name.join(" ")} <small>${kind}</small>`,
    title: required === undefined ? id : `${id}, whose budget requires ${pluralize(required, "pod")}`,
    track: plotOf(workload, axis),
    figure: availabilityLabel(workload),
  });
}

export function workloadsSection(workloads: readonly AvailabilitySummary[], axis: TimeAxis): Markup {
  if (workloads.length === 0) return markup`<section><h2>Workloads</h2><p>None ran on these nodes.</p></section>\n`;
  const rows = workloads.slice(0, MAX_DRAWN).map((workload) => workloadRow(workload, axis));
  const [open, folded] = [rows.slice(0, MAX_OPEN), rows.slice(MAX_OPEN)];
  const undrawn = workloads.length - rows.length;
  const rest =
    folded.length > 0 &&
    markup`<details><summary>${pluralize(folded.length, "more workload")}</summary>${axis.chart(folded)}
${undrawn > 0 && markup`<p>Not drawn: ${undrawn} more, none of which fared worse.</p>`}</details>`;
  const keys = legend([
    ["ready", "ready pods"],
    ["missing", "not ready"],
    ["down", "none ready"],
    ["floor", "what its budget requires"],
  ]);
  return markup`<section><h2>Workloads</h2>${keys}${axis.chart(open)}${rest}</section>\n`;
}
