import type { Clock } from "../ports.ts";

export interface PacerOptions {
  readonly clock: Clock;
  readonly signal: AbortSignal;
  /** The least time from the end of one turn to a turn that a wake asks for. */
  readonly gapMs: () => number;
  /** Resolves to when the next turn is due. */
  readonly turn: () => Promise<number>;
  readonly onFatal: (error: unknown) => void;
}

/** Takes one turn at a time: when it is due, or soon after a wake. */
export class Pacer {
  readonly #options: PacerOptions;
  /** A turn is under way, or the pacer has not started. */
  #occupied = true;
  #woken = false;
  #lastTurnAt = -Infinity;
  #timer: { readonly at: number; readonly cancel: () => void } | undefined;

  constructor(options: PacerOptions) {
    this.#options = options;
    options.signal.addEventListener("abort", () => this.#timer?.cancel());
  }

  start(): void {
    this.#occupied = false;
    this.wake();
  }

  wake(): void {
    this.#woken = true;
    if (!this.#occupied) this.#turnAt(this.#lastTurnAt + this.#options.gapMs());
  }

  #turnAt(time: number): void {
    const { clock, signal, onFatal } = this.#options;
    const now = clock.now();
    const at = Math.max(time, now);
    if (signal.aborted || at >= (this.#timer?.at ?? Infinity)) return;
    this.#timer?.cancel();
    this.#timer = { at, cancel: clock.after(at - now, () => void this.#turn().catch(onFatal)) };
  }

  async #turn(): Promise<void> {
    this.#timer = undefined;
    this.#occupied = true;
    this.#woken = false;
    this.#rest(await this.#options.turn());
  }

  #rest(until: number): void {
    this.#lastTurnAt = this.#options.clock.now();
    this.#occupied = false;
    this.#turnAt(until);
    if (this.#woken) this.wake();
  }
}
