import { messageOf, RolloutError } from "../../lib/errors.ts";

export type Log = (level: "info" | "warning", text: string) => void;

/** Only a defect of ours keeps its stack. */
export const describeError = (error: unknown): string =>
  error instanceof Error && !(error instanceof RolloutError) ? (error.stack ?? error.message) : messageOf(error);

/** A fault that lasts is logged when it comes, changes and goes, not at every try. */
export class ErrorTracker {
  current: string | undefined;
  readonly #log: Log;
  readonly #subject: string;

  constructor(log: Log, subject: string) {
    this.#log = log;
    this.#subject = subject;
  }

  /** Undefined if the work failed. */
  async run<T>(work: () => Promise<T>, signal: AbortSignal): Promise<T | undefined> {
    try {
      const value = await work();
      if (this.current !== undefined) this.#log("info", `${this.#subject} works again.`);
      this.current = undefined;
      return value;
    } catch (error) {
      if (signal.aborted) return undefined;
      if (messageOf(error) !== this.current) this.#log("warning", `${this.#subject} failed: ${describeError(error)}`);
      this.current = messageOf(error);
      return undefined;
    }
  }
}
