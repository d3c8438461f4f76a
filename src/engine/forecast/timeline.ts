/** Turns a simulation's phases into a pool's timeline, and adds the time that the simulation left out. */
import type { Phase } from "../goal.ts";
import { type MaintenanceWindow, nextWindowOpening } from "../../config/schema/maintenance-window.ts";
import type { PoolPlan, PlanSpan } from "./plan.ts";
import type { SimulatedPoolRun } from "./simulate.ts";

const MAX_SPANS = 10;
const SHORTEST_SPAN_MS = 1000;
const WINDOW_STEP_MS = 60_000;
const PLAN_PHASES: Partial<Record<Phase, PlanSpan["phase"]>> = {
  booting: "booting",
  canary: "canary",
  draining: "draining",
  soaking: "soaking",
  removing: "removing",
};

export interface PhaseDuration {
  readonly phase: PlanSpan["phase"];
  readonly ms: number;
}

export const secondsOf = (ms: number): number => Math.max(0, Math.round(ms / 100) / 10);
export const totalMsOf = (durations: readonly PhaseDuration[]): number =>
  durations.reduce((sum, { ms }) => sum + ms, 0);

/**
 * Covers the time from `start` to the end of the run with no gaps. A brief or unlisted phase counts toward the one
 * before it.
 */
export function phaseDurationsOf({ phases, endedAt }: SimulatedPoolRun, start: number): PhaseDuration[] {
  const durations: { phase: PlanSpan["phase"]; ms: number }[] = [];
  let reached = start;
  for (const [position, { phase }] of phases.entries()) {
    const end = phases[position + 1]?.at ?? endedAt;
    const [last, shown, ms] = [durations.at(-1), PLAN_PHASES[phase], end - reached];
    if (ms <= 0 || (!last && !shown)) continue;
    if (shown && shown !== last?.phase && (!last || ms >= SHORTEST_SPAN_MS)) durations.push({ phase: shown, ms });
    else if (last) last.ms += ms;
    reached = end;
  }
  return durations;
}

export interface Extrapolation {
  readonly skippedSoakMs: number;
  /** How many times the pool repeats its steps. */
  readonly rounds: number;
  /** How many times the sample of the pool did. */
  readonly simulatedRounds: number;
  /** The time that the pool's slowest workload needs at its full size, which the sample may have scaled down. */
  readonly slowestWorkloadMs: number;
}

/** Counts the phases of the first wave, including its canary and its soak. */
function firstWaveLength(durations: readonly PhaseDuration[]): number {
  const soak = durations.findIndex(({ phase }) => phase === "soaking");
  return (
    Math.max(
      soak,
      durations.findIndex(({ phase }, position) => phase === "removing" && position > Math.max(0, soak)),
    ) + 1
  );
}

/**
 * Stretches the phases that repeat: the waves after the first, or else the drains of a single wave. For example, if the
 * pool has 10 waves and its sample had 4, the sample's 3 later waves stand for 9 and are tripled.
 */
function scaleRepeatedPhases(
  durations: readonly PhaseDuration[],
  { rounds, simulatedRounds }: Extrapolation,
): readonly PhaseDuration[] {
  if (rounds <= simulatedRounds) return durations;
  const first = firstWaveLength(durations);
  const hasWaves = simulatedRounds > 1 && durations.slice(first).some(({ phase }) => phase === "booting");
  const factor = hasWaves ? (rounds - 1) / (simulatedRounds - 1) : rounds / simulatedRounds;
  return durations.map((entry, position) =>
    (hasWaves ? position >= first : entry.phase === "draining") ? { ...entry, ms: entry.ms * factor } : entry,
  );
}

export function extrapolate(durations: readonly PhaseDuration[], extrapolation: Extrapolation): PhaseDuration[] {
  const { skippedSoakMs, slowestWorkloadMs } = extrapolation;
  const moves = ({ phase }: PhaseDuration): boolean => phase === "draining";
  const longer = scaleRepeatedPhases(durations, extrapolation);
  const movingMs = totalMsOf(longer.filter((entry) => moves(entry) || entry.phase === "canary"));
  const extras = new Map([
    [longer.findLastIndex(moves), Math.max(0, slowestWorkloadMs - movingMs)],
    [longer.findIndex(({ phase }) => phase === "soaking"), skippedSoakMs],
  ]);
  return longer.map((entry, position) => ({ ...entry, ms: entry.ms + (extras.get(position) ?? 0) }));
}

/** A long timeline is shown as its first wave, and one span for all the others. */
export function spansOf(durations: readonly PhaseDuration[], start: number): PlanSpan[] {
  const first = Math.min(firstWaveLength(durations), MAX_SPANS - 1);
  const shown: readonly PhaseDuration[] =
    durations.length <= MAX_SPANS
      ? durations
      : [...durations.slice(0, first), { phase: "waves", ms: totalMsOf(durations.slice(first)) }];
  let at = start;
  return shown.map(({ phase, ms }) => ({ phase, startSeconds: secondsOf(at), endSeconds: secondsOf((at += ms)) }));
}

/** The engine requests servers as room comes free. A wave is those that it requests while the first of them boots. */
export function wavesOf(requestedAt: readonly number[], origin: number, bootMs: number): PoolPlan["waves"] {
  let start = -Infinity;
  const byStart = Map.groupBy(requestedAt, (at) => (at > start + bootMs ? (start = at) : start));
  return [...byStart].map(([at, { length }]) => ({ servers: length, startSeconds: secondsOf(at - origin) }));
}

/** Spaces the waves evenly. This is for a sampled pool, whose simulation requested too few servers to show. */
export const evenWaves = (sizes: readonly number[], start: number, lengthMs: number): PoolPlan["waves"] =>
  sizes.map((servers, position) => ({
    servers,
    startSeconds: secondsOf(start + (position * lengthMs) / sizes.length),
  }));

/**
 * Returns how long these phases would wait for maintenance windows if they began at `start`. Only the phases that move
 * pods need a window.
 */
export function windowWaitMs(
  durations: readonly PhaseDuration[],
  windows: readonly MaintenanceWindow[],
  start: number,
): number {
  if (windows.length === 0) return 0;
  let at = start;
  for (const { phase, ms } of durations) {
    const needsWindow = phase === "canary" || phase === "draining";
    for (let left = ms; left > 0; left -= WINDOW_STEP_MS) {
      const opening = needsWindow ? nextWindowOpening(windows, at) : at;
      at = (Number.isFinite(opening) ? opening : at) + Math.min(left, WINDOW_STEP_MS);
    }
  }
  return at - start - totalMsOf(durations);
}
