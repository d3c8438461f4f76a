import type { ClusterStatus } from "../../service/index.ts";
import { readConfigSources, type ConfigSourceOptions, singleSourceOf } from "../config-source.ts";
import type { CommandContext } from "../context.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { StatusFeed } from "../status-feed.ts";
import type { Terminal } from "../terminal.ts";
import { changedParagraphs, type FleetStatus, fleetStatusLines } from "../view/fleet-status.ts";
import { changedLines, statusLines, type StatusViewOptions } from "../view/status.ts";
import { sleep } from "../../lib/clock.ts";
import { monotonicClock } from "../../lib/system-clock.ts";

const INTERVAL_MS = 2000;
/** A watch spends at most this share of its time reading. At 0.2, a read of 1 s is followed by a pause of 4 s. */
const MAX_READ_DUTY_CYCLE = 0.2;

interface StatusOptions extends ConfigSourceOptions {
  readonly watch?: boolean;
  readonly json?: boolean;
}

type Status = ClusterStatus | FleetStatus;

const linesOf = (status: Status, options: StatusViewOptions): string[] =>
  "clusters" in status ? fleetStatusLines(status, options) : statusLines(status, options);

/** The countdown is left out, so that a log gets no new line when only the time left has changed. */
const serializeWithoutCountdown = (status: Status): string =>
  JSON.stringify(status, (key, value: unknown) => (key === "secondsLeft" ? value !== undefined : value));

function createStatusPrinter(terminal: Terminal, json: boolean): (status: Status) => void {
  let [lastState, lastLines] = ["", [] as string[]];
  return (status) => {
    if (terminal.isInteractive && !json) return terminal.draw(linesOf(status, terminal).join("\n"));
    if (serializeWithoutCountdown(status) === lastState) return;
    lastState = serializeWithoutCountdown(status);
    if (json) return terminal.print(JSON.stringify(status));
    const lines = linesOf(status, { isInteractive: false });
    const changed = "clusters" in status ? changedParagraphs(lastLines, lines) : changedLines(lastLines, lines);
    lastLines = lines;
    if (changed.length > 0) terminal.print(changed.join("\n"));
  };
}

async function watch(read: () => Promise<Status>, show: (status: Status) => void, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    const startedAt = performance.now();
    show(await read());
    const sleepMs = Math.max(INTERVAL_MS, (performance.now() - startedAt) * (1 / MAX_READ_DUTY_CYCLE - 1));
    await sleep(monotonicClock, Math.min(sleepMs, 15 * INTERVAL_MS), signal);
  }
}

export async function status(options: StatusOptions, context: CommandContext): Promise<ExitCode> {
  const { terminal, signal } = context;
  const { json = false, watch: isWatching = false } = options;
  const sources = await readConfigSources(options, context);
  const feeds = sources.map((source) => new StatusFeed(source, context));
  const single = singleSourceOf(sources, options) && feeds[0];
  const read = async (): Promise<Status> =>
    single?.read(isWatching) ?? {
      version: 1,
      clusters: await Promise.all(feeds.map((feed) => feed.readOrExplain(isWatching))),
    };
  try {
    if (isWatching) {
      await watch(read, createStatusPrinter(terminal, json), signal);
      return EXIT.ok;
    }
    const whole = await read();
    if (json) terminal.print(JSON.stringify(whole, null, 2));
    else terminal.print(linesOf(whole, { isInteractive: terminal.isInteractive }).join("\n"));
    return "clusters" in whole && whole.clusters.some((cluster) => "error" in cluster) ? EXIT.failed : EXIT.ok;
  } catch (error) {
    // Ctrl-C is the way to end a watch.
    if (isWatching && signal.aborted) return EXIT.ok;
    throw error;
  } finally {
    await Promise.all(feeds.map((feed) => feed.close()));
  }
}
