/** All rows of a chart share one time axis. */
import prettyMs from "pretty-ms";
import { type Content, type Markup, markup } from "./markup.ts";

const MAX_TICKS = 10;
const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];
const TICK_STEPS = [SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit));

export const duration = (ms: number): string =>
  prettyMs(ms, { secondsDecimalDigits: ms < 10 * SECOND ? 1 : 0, unitCount: 2 });

export const rounded = (value: number): number => Math.round(value * 100) / 100;

export interface TimeSpan {
  readonly from: number;
  readonly to: number;
}

export class TimeAxis {
  readonly #endMs: number;
  readonly #stepMs: number;

  constructor(durationMs: number) {
    const endMs = Math.max(1, durationMs);
    this.#endMs = endMs;
    this.#stepMs = TICK_STEPS.find((step) => endMs / step <= MAX_TICKS) ?? Math.ceil(endMs / MAX_TICKS / HOUR) * HOUR;
  }

  /** Returns the position of a time, as a percentage of the width. */
  x(at: number): number {
    return rounded((100 * at) / this.#endMs);
  }

  /** Each entry lasts until the next, and the last until the end. */
  spans<Entry extends { readonly at: number }>(entries: readonly Entry[]): (Entry & TimeSpan)[] {
    return entries.map((entry, index) => ({ ...entry, from: entry.at, to: entries[index + 1]?.at ?? this.#endMs }));
  }

  bar({ from, to }: TimeSpan, appearance: { kind: string; title: string; text?: Content }): Markup {
    const title = `${appearance.title}: ${duration(to - from)}, from ${duration(from)}`;
    const position = `left:${this.x(from)}%;width:${rounded(this.x(to) - this.x(from))}%`;
    return markup`<i class="${appearance.kind}" style="${position}" title="${title}">${appearance.text}</i>`;
  }

  /** Draws the rows under a ruler, with its grid behind them. */
  chart(rows: Content): Markup {
    const ticks = Array.from({ length: Math.ceil(this.#endMs / this.#stepMs) }, (_, index) => index * this.#stepMs);
    const labels = ticks.map((at) => markup`<b style="left:${this.x(at)}%">${at === 0 ? "0" : duration(at)}</b>`);
    const ruler = row({ kind: "ruler", label: "", track: labels });
    return markup`<div class="chart" style="--step:${(100 * this.#stepMs) / this.#endMs}%">\n${ruler}${rows}</div>\n`;
  }
}

export interface ChartRow {
  readonly kind: string;
  readonly label: Content;
  /** The tooltip has the label in full, because the row may cut it short. */
  readonly title?: string;
  readonly track: Content;
  readonly figure?: Content;
}

export const row = ({ kind, label, title, track, figure }: ChartRow): Markup =>
  markup`<div class="row ${kind}"><span${title && markup` title="${title}"`}>${label}</span><div>${track}</div><span>${figure}</span></div>\n`;

export const legend = (entries: readonly (readonly [kind: string, meaning: string])[]): Markup =>
  markup`<ul class="legend">${entries.map(([kind, meaning]) => markup`<li><i class="${kind}"></i>${meaning}</li>`)}</ul>\n`;
