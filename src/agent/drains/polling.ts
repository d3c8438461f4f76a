/** Runs a watcher's polls, each after an interval or as soon as a drain has ended. */
import type { Clock } from "../../engine/ports.ts";
import type { Reason } from "../../lib/reasons.ts";
import type { WatchRequest } from "./request.ts";

export interface PollResult {
  /** Why the last poll failed. */
  readonly error: string | undefined;
  readonly errorReason?: Reason | undefined;
}

export class Poller {
  readonly #subject: string;
  readonly #clock: Clock;
  #isWoken = false;
  #wake: (() => void) | undefined;

  constructor(subject: string, clock: Clock) {
    this.#subject = subject;
    this.#clock = clock;
  }

  /** Ends the wait for the next poll, even if it is called before that wait begins. */
  readonly wakeUp = (): void => {
    this.#isWoken = true;
    this.#wake?.();
  };

  /** Resolves after the signal aborts. `poll` must not reject. */
  async run<State extends PollResult>(
    poll: () => Promise<State>,
    { signal, observer, settings, onState }: WatchRequest & { readonly onState?: ((state: State) => void) | undefined },
  ): Promise<void> {
    signal.addEventListener("abort", this.wakeUp, { once: true });
    for (let lastReportedError: string | undefined; ;) {
      const state = await poll();
      if (signal.aborted) return;
      if (state.error !== undefined && state.error !== lastReportedError) {
        const text = `The watch of ${this.#subject} met an error, and goes on: ${state.error}`;
        observer.notice("warning", text, state.errorReason);
      }
      lastReportedError = state.error;
      onState?.(state);
      await this.#wait(settings.pollInterval);
    }
  }

  async #wait(ms: number): Promise<void> {
    const cancel = this.#clock.after(ms, this.wakeUp);
    if (!this.#isWoken) await new Promise<void>((resolve) => (this.#wake = resolve));
    cancel();
    this.#isWoken = false;
  }
}
