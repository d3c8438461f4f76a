import { messageOf, problemOf, RolloutError } from "../../lib/errors.ts";
import type { Reason } from "../../lib/reasons.ts";

export type Log = (level: "info" | "warning", text: string, reason?: Reason) => void;

/** Only an unexpected error, which is a bug, is logged with its stack trace. */
export const describeError = (error: unknown): string =>
  error instanceof Error && !(error instanceof RolloutError) ? (error.stack ?? error.message) : messageOf(error);

/** This logs a lasting error when it begins, changes and ends, and not at every try. */
export class ErrorTracker {
  current: string | undefined;
  readonly #log: Log;
  readonly #subject: string;

  constructor(log: Log, subject: string) {
    this.#log = log;
    this.#subject = subject;
  }

  /** Returns undefined if the work failed. */
  async run<T>(work: () => Promise<T>, signal: AbortSignal): Promise<T | undefined> {
    try {
      const value = await work();
      if (this.current !== undefined) this.#log("info", `${this.#subject} works again.`);
      this.current = undefined;
      return value;
    } catch (error) {
      if (signal.aborted) return undefined;
      if (messageOf(error) !== this.current)
        this.#log("warning", `${this.#subject} failed: ${describeError(error)}`, problemOf(error).reason);
      this.current = messageOf(error);
      return undefined;
    }
  }
}
