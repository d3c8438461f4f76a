import { printable } from "../../src/reports/escape.ts";
import type { ProgressObserver, Progress } from "../../src/engine/goal.ts";
import type { Clock } from "../../src/engine/ports.ts";
import { describeProgress } from "./progress-text.ts";
import { withReason } from "../../src/reports/problem.ts";
import type { Reason } from "../../src/lib/reasons.ts";

/** Statuses are rate-limited because, without a terminal, each one becomes a line in the log. */
const STATUS_INTERVAL_MS = 1000;

export interface LogLine {
  /** A "status" replaces the one before it, and is left out of the final diagnostics. */
  readonly kind: "status" | "info" | "warning";
  readonly text: string;
}

/** A writer never rejects, so that a failure to log cannot fail a rollout. */
export type LogWriter = (line: LogLine) => Promise<void>;

export type ReporterFactory = (urn: string, name: string) => ProgressReporter;

/** Shows one pool's run: each new phase at once, and changes within a phase at most once an interval. */
export class ProgressReporter implements ProgressObserver {
  readonly #write: LogWriter;
  readonly #clock: Clock;
  #written = Promise.resolve();
  #latest: Progress | undefined;
  #shown = "";
  #hasStarted = false;
  #cancelThrottle: (() => void) | undefined;

  constructor(write: LogWriter, clock: Clock) {
    this.#write = write;
    this.#clock = clock;
  }

  /** Whether the run has stopped waiting for its turn, and so may have changed something. */
  get hasStarted(): boolean {
    return this.#hasStarted;
  }

  progress(progress: Progress): void {
    this.#hasStarted ||= progress.phase !== "waiting";
    const isNewPhase = progress.phase !== this.#latest?.phase || progress.rollingBack !== this.#latest.rollingBack;
    this.#latest = progress;
    if (isNewPhase || !this.#cancelThrottle) this.#showLatest();
  }

  notice(level: "info" | "warning", text: string, reason?: Reason): void {
    this.#send({ kind: level, text: printable(withReason(text, reason)) });
  }

  /** Replaces the last status. Pulumi leaves it on the finished row, where "draining" would mislead. */
  succeeded(text = "done"): void {
    if (this.#shown) this.#send({ kind: "status", text });
  }

  /** Resolves once every line is written, because Pulumi may end this process as soon as it has its reply. */
  async close(): Promise<void> {
    this.#cancelThrottle?.();
    await this.#written;
  }

  #showLatest(): void {
    this.#cancelThrottle?.();
    this.#cancelThrottle = undefined;
    const text = this.#latest && describeProgress(this.#latest);
    if (text === undefined || text === this.#shown) return;
    this.#shown = text;
    this.#send({ kind: "status", text });
    this.#cancelThrottle = this.#clock.after(STATUS_INTERVAL_MS, () => this.#showLatest());
  }

  #send(line: LogLine): void {
    this.#written = this.#written.then(() => this.#write(line));
  }
}
