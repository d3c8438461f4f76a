import { setTimeout as delay } from "node:timers/promises";
import { AgentOnlooker } from "../../agent/client/agent-client.ts";
import type { Status } from "../../service/status/cluster-status.ts";
import { StatusReader } from "../../service/status/status-reader.ts";
import { isTransient } from "../../lib/errors.ts";
import type { Plan } from "../../engine/forecast/plan.ts";
import { readSource, type SourceOptions } from "../config/source.ts";
import type { Context } from "../context.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import type { Terminal } from "../terminal.ts";
import { TimeLeft } from "../time-estimator.ts";
import { changedLines, statusLines } from "../view/status.ts";

const INTERVAL_MS = 2000;
/** In a large cluster, reading takes at most this share of the time. */
const READING_SHARE = 0.2;

interface StatusOptions extends SourceOptions {
  readonly watch?: boolean;
  readonly json?: boolean;
}

/** Off a terminal, a countdown alone is no news. */
const timeless = (status: Status): string =>
  JSON.stringify(status, (key, value: unknown) => (key === "secondsLeft" ? value !== undefined : value));

function viewer(terminal: Terminal, json: boolean): (status: Status) => void {
  let [lastState, lastLines] = ["", [] as string[]];
  return (status) => {
    if (terminal.isLive && !json) return terminal.draw(statusLines(status, terminal).join("\n"));
    if (timeless(status) === lastState) return;
    lastState = timeless(status);
    if (json) return terminal.say(JSON.stringify(status));
    const lines = statusLines(status, { isLive: false });
    const news = changedLines(lastLines, lines);
    lastLines = lines;
    if (news.length > 0) terminal.say(news.join("\n"));
  };
}

async function watch(read: () => Promise<Status>, show: (status: Status) => void, signal: AbortSignal): Promise<void> {
  let last: Status | undefined;
  while (!signal.aborted) {
    const startedAt = performance.now();
    try {
      last = await read();
      show(last);
    } catch (error) {
      signal.throwIfAborted();
      if (!last || !isTransient(error)) throw error;
      show({ ...last, gaps: [`All of this is out of date: ${error.message}`] });
    }
    const restMs = Math.max(INTERVAL_MS, (performance.now() - startedAt) * (1 / READING_SHARE - 1));
    await delay(Math.min(restMs, 15 * INTERVAL_MS), undefined, { signal });
  }
}

export async function status(options: StatusOptions, context: Context): Promise<ExitCode> {
  const { terminal, env, cwd, signal } = context;
  const { json = false } = options;
  const source = await readSource(options, context);
  const { access, viaAgent } = source;
  const place = { access, env, cwd };
  const reader = viaAgent ? new AgentOnlooker({ ...place, ...viaAgent }, signal) : new StatusReader(place, signal);
  const forecast = async (): Promise<Plan> => (await import("./plan.ts")).forecast(source, context);
  const timeLeft = new TimeLeft(options.cluster === undefined && !viaAgent ? forecast : undefined, Date.now);
  try {
    if (options.watch) {
      const read = async (): Promise<Status> => {
        const now = await reader.read();
        void timeLeft.refresh(now);
        return timeLeft.addTo(now);
      };
      await watch(read, viewer(terminal, json), signal);
      return EXIT.ok;
    }
    const now = await reader.read();
    await timeLeft.refresh(now);
    const whole = timeLeft.addTo(now);
    if (json) terminal.say(JSON.stringify(whole, null, 2));
    else terminal.say(statusLines(whole, { isLive: terminal.isLive }).join("\n"));
    return EXIT.ok;
  } catch (error) {
    // Ctrl-C is the way to end a watch.
    if (options.watch && signal.aborted) return EXIT.ok;
    throw error;
  } finally {
    await reader.close();
  }
}
