/** Turns a rehearsal's phases into a pool's timeline, and puts back the time that was left out of it. */
import type { Phase } from "../goal.ts";
import { type MaintenanceWindow, nextOpening } from "../../config/schema/maintenance-window.ts";
import type { PoolPlan, Span } from "./plan.ts";
import type { Take } from "./simulate.ts";

const MAX_SPANS = 10;
const SHORTEST_SPAN_MS = 1000;
const WINDOW_STEP_MS = 60_000;
const SHOWN: Partial<Record<Phase, Span["phase"]>> = {
  booting: "booting",
  canary: "canary",
  draining: "draining",
  soaking: "soaking",
  removing: "removing",
};

export interface Stint {
  readonly phase: Span["phase"];
  readonly ms: number;
}

export const secondsOf = (ms: number): number => Math.max(0, Math.round(ms / 100) / 10);
export const totalOf = (stints: readonly Stint[]): number => stints.reduce((sum, { ms }) => sum + ms, 0);

/** From `start` to the take's end, with no gaps: a moment between two phases counts toward the one before. */
export function stintsOf({ phases, endedAt }: Take, start: number): Stint[] {
  const stints: { phase: Span["phase"]; ms: number }[] = [];
  let reached = start;
  for (const [place, { phase }] of phases.entries()) {
    const end = phases[place + 1]?.at ?? endedAt;
    const [last, shown, ms] = [stints.at(-1), SHOWN[phase], end - reached];
    if (ms <= 0 || (!last && !shown)) continue;
    if (shown && shown !== last?.phase && (!last || ms >= SHORTEST_SPAN_MS)) stints.push({ phase: shown, ms });
    else if (last) last.ms += ms;
    reached = end;
  }
  return stints;
}

export interface Stretch {
  readonly skippedSoakMs: number;
  /** How many times over the pool goes through the same steps, and how many times its sample did. */
  readonly rounds: number;
  readonly playedRounds: number;
  /** What its slowest workload needs, which a sample may have cut down. */
  readonly chainMs: number;
}

/** How many stints the first wave has, with its canary and its soak. */
function firstWaveOf(stints: readonly Stint[]): number {
  const soak = stints.findIndex(({ phase }) => phase === "soaking");
  return (
    Math.max(
      soak,
      stints.findIndex(({ phase }, place) => phase === "removing" && place > Math.max(0, soak)),
    ) + 1
  );
}

/** What repeats is the later waves, or else the drains of a single wave. */
function repeated(stints: readonly Stint[], { rounds, playedRounds }: Stretch): readonly Stint[] {
  if (rounds <= playedRounds) return stints;
  const first = firstWaveOf(stints);
  const hasWaves = playedRounds > 1 && stints.slice(first).some(({ phase }) => phase === "booting");
  const factor = hasWaves ? (rounds - 1) / (playedRounds - 1) : rounds / playedRounds;
  return stints.map((stint, place) =>
    (hasWaves ? place >= first : stint.phase === "draining") ? { ...stint, ms: stint.ms * factor } : stint,
  );
}

export function stretched(stints: readonly Stint[], stretch: Stretch): Stint[] {
  const { skippedSoakMs, chainMs } = stretch;
  const moves = ({ phase }: Stint): boolean => phase === "draining";
  const longer = repeated(stints, stretch);
  const movingMs = totalOf(longer.filter((stint) => moves(stint) || stint.phase === "canary"));
  const extras = new Map([
    [longer.findLastIndex(moves), Math.max(0, chainMs - movingMs)],
    [longer.findIndex(({ phase }) => phase === "soaking"), skippedSoakMs],
  ]);
  return longer.map((stint, place) => ({ ...stint, ms: stint.ms + (extras.get(place) ?? 0) }));
}

/** Many waves are shown as the first, and one span for the rest. */
export function spansOf(stints: readonly Stint[], start: number): Span[] {
  const first = Math.min(firstWaveOf(stints), MAX_SPANS - 1);
  const shown: readonly Stint[] =
    stints.length <= MAX_SPANS
      ? stints
      : [...stints.slice(0, first), { phase: "waves", ms: totalOf(stints.slice(first)) }];
  let at = start;
  return shown.map(({ phase, ms }) => ({ phase, startSeconds: secondsOf(at), endSeconds: secondsOf((at += ms)) }));
}

/** Servers are asked for as room comes free, so a wave is as many requests as the largest batch. */
export function wavesOf(requestedAt: readonly number[], origin: number): PoolPlan["waves"] {
  const width = Math.max(1, ...[...Map.groupBy(requestedAt, (at) => at).values()].map(({ length }) => length));
  return [...Map.groupBy(requestedAt, (_, place) => Math.floor(place / width)).values()].map((wave) => ({
    servers: wave.length,
    startSeconds: secondsOf((wave[0] ?? 0) - origin),
  }));
}

/** For a sample, whose own requests are fewer. */
export function evenWaves(servers: number, width: number, start: number, lengthMs: number): PoolPlan["waves"] {
  const count = Math.ceil(servers / width);
  return Array.from({ length: count }, (_, place) => ({
    servers: Math.min(width, servers - place * width),
    startSeconds: secondsOf(start + (lengthMs * place) / count),
  }));
}

/** How long these stints would stand at closed windows, if they began at `start`. Only moving pods needs one. */
export function windowWait(stints: readonly Stint[], windows: readonly MaintenanceWindow[], start: number): number {
  if (windows.length === 0) return 0;
  let at = start;
  for (const { phase, ms } of stints) {
    const needsWindow = phase === "canary" || phase === "draining";
    for (let left = ms; left > 0; left -= WINDOW_STEP_MS) {
      const opening = needsWindow ? nextOpening(windows, at) : at;
      at = (Number.isFinite(opening) ? opening : at) + Math.min(left, WINDOW_STEP_MS);
    }
  }
  return at - start - totalOf(stints);
}
