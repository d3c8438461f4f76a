import { type ClusterStatus, openStatusSource } from "../../service/index.ts";
import { isTransient } from "../../lib/errors.ts";
import type { ClusterPlan } from "../../engine/forecast/plan.ts";
import { readConfigSource, type ConfigSourceOptions } from "../config-source.ts";
import type { CommandContext } from "../context.ts";
import { formatProblem } from "../errors.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import type { Terminal } from "../terminal.ts";
import { TimeEstimator } from "../time-estimator.ts";
import { changedLines, statusLines } from "../view/status.ts";
import { sleep } from "../../lib/clock.ts";
import { monotonicClock } from "../../lib/system-clock.ts";

const INTERVAL_MS = 2000;
/** A watch spends at most this share of its time reading. At 0.2, a read of 1 s is followed by a pause of 4 s. */
const MAX_READ_DUTY_CYCLE = 0.2;

interface StatusOptions extends ConfigSourceOptions {
  readonly watch?: boolean;
  readonly json?: boolean;
}

/** The countdown is left out, so that a log gets no new line when only the time left has changed. */
const serializeWithoutCountdown = (status: ClusterStatus): string =>
  JSON.stringify(status, (key, value: unknown) => (key === "secondsLeft" ? value !== undefined : value));

function createStatusPrinter(terminal: Terminal, json: boolean): (status: ClusterStatus) => void {
  let [lastState, lastLines] = ["", [] as string[]];
  return (status) => {
    if (terminal.isInteractive && !json) return terminal.draw(statusLines(status, terminal).join("\n"));
    if (serializeWithoutCountdown(status) === lastState) return;
    lastState = serializeWithoutCountdown(status);
    if (json) return terminal.print(JSON.stringify(status));
    const lines = statusLines(status, { isInteractive: false });
    const changed = changedLines(lastLines, lines);
    lastLines = lines;
    if (changed.length > 0) terminal.print(changed.join("\n"));
  };
}

async function watch(
  read: () => Promise<ClusterStatus>,
  show: (status: ClusterStatus) => void,
  signal: AbortSignal,
): Promise<void> {
  let last: ClusterStatus | undefined;
  while (!signal.aborted) {
    const startedAt = performance.now();
    try {
      last = await read();
      show(last);
    } catch (error) {
      signal.throwIfAborted();
      if (!last || !isTransient(error)) throw error;
      show({ ...last, gaps: [`All of this is out of date: ${formatProblem(error, "status")}`] });
    }
    const sleepMs = Math.max(INTERVAL_MS, (performance.now() - startedAt) * (1 / MAX_READ_DUTY_CYCLE - 1));
    await sleep(monotonicClock, Math.min(sleepMs, 15 * INTERVAL_MS), signal);
    signal.throwIfAborted();
  }
}

export async function status(options: StatusOptions, context: CommandContext): Promise<ExitCode> {
  const { terminal, env, cwd, signal } = context;
  const { json = false } = options;
  const source = await readConfigSource(options, context);
  const { access, viaAgent } = source;
  const reader = await openStatusSource({ access, env, cwd, viaAgent }, signal);
  const forecast = async (): Promise<ClusterPlan> => (await import("./plan.ts")).forecast(source, context);
  const timeLeft = new TimeEstimator(options.cluster === undefined && !viaAgent ? forecast : undefined, Date.now);
  try {
    if (options.watch) {
      const read = async (): Promise<ClusterStatus> => {
        const now = await reader.read();
        void timeLeft.refresh(now);
        return timeLeft.addTo(now);
      };
      await watch(read, createStatusPrinter(terminal, json), signal);
      return EXIT.ok;
    }
    const now = await reader.read();
    await timeLeft.refresh(now);
    const whole = timeLeft.addTo(now);
    if (json) terminal.print(JSON.stringify(whole, null, 2));
    else terminal.print(statusLines(whole, { isInteractive: terminal.isInteractive }).join("\n"));
    return EXIT.ok;
  } catch (error) {
    // Ctrl-C is the way to end a watch.
    if (options.watch && signal.aborted) return EXIT.ok;
    throw error;
  } finally {
    await reader.close();
  }
}
