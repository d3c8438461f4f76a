import type { Clock } from "../ports.ts";

export interface ReconcileTriggerOptions {
  readonly clock: Clock;
  readonly signal: AbortSignal;
  /** This is the least time from the end of one reconcile to the start of one that `wake` asks for. */
  readonly minIntervalMs: () => number;
  /** Resolves to the time at which the next reconcile is due. */
  readonly reconcile: () => Promise<number>;
  readonly onFatal: (error: unknown) => void;
}

/** Runs one reconcile at a time, either when it is due or soon after a call of `wake`. */
export class ReconcileTrigger {
  readonly #options: ReconcileTriggerOptions;
  /** A reconcile is under way, or the trigger has not been started. */
  #busy = true;
  #woken = false;
  #lastRunAt = -Infinity;
  #timer: { readonly at: number; readonly cancel: () => void } | undefined;

  constructor(options: ReconcileTriggerOptions) {
    this.#options = options;
    options.signal.addEventListener("abort", () => this.#timer?.cancel());
  }

  start(): void {
    this.#busy = false;
    this.wake();
  }

  wake(): void {
    this.#woken = true;
    if (!this.#busy) this.#scheduleAt(this.#lastRunAt + this.#options.minIntervalMs());
  }

  #scheduleAt(time: number): void {
    const { clock, signal, onFatal } = this.#options;
    const now = clock.now();
    const at = Math.max(time, now);
    if (signal.aborted || at >= (this.#timer?.at ?? Infinity)) return;
    this.#timer?.cancel();
    this.#timer = { at, cancel: clock.after(at - now, () => void this.#run().catch(onFatal)) };
  }

  async #run(): Promise<void> {
    this.#timer = undefined;
    this.#busy = true;
    this.#woken = false;
    this.#scheduleNext(await this.#options.reconcile());
  }

  #scheduleNext(until: number): void {
    this.#lastRunAt = this.#options.clock.now();
    this.#busy = false;
    this.#scheduleAt(until);
    if (this.#woken) this.wake();
  }
}
