import { type Clock, sleep } from "../../../lib/clock.ts";
import { transientError } from "../../../lib/errors.ts";
import { monotonicClock } from "../../../lib/system-clock.ts";
import { formatDuration } from "../../../lib/text.ts";
import { type Reply, retryAfterMsOf } from "./reply.ts";

/** A request fails rather than wait longer than this, so that the run can say what it is waiting for. */
const MAX_SILENT_WAIT_MS = 60_000;
/** One mistaken header must not shut a long-lived agent out of the cloud. */
const MAX_PAUSE_MS = 10 * 60_000;

/** Holds back every request to a service that has answered one with Retry-After. */
export class ServicePauses {
  readonly #pausedUntil = new Map<string, number>();
  readonly #clock: Clock;

  constructor(clock: Clock = monotonicClock) {
    this.#clock = clock;
  }

  record(reply: Reply): void {
    const pauseMs = Math.min(retryAfterMsOf(reply), MAX_PAUSE_MS);
    if (pauseMs > this.#remainingMs(reply.service)) this.#pausedUntil.set(reply.service, this.#clock.now() + pauseMs);
  }

  async waitFor(service: string, signal: AbortSignal): Promise<void> {
    // A request that was already under way may extend the pause.
    for (let waitMs = this.#remainingMs(service); waitMs > 0; waitMs = this.#remainingMs(service)) {
      if (waitMs > MAX_SILENT_WAIT_MS) {
        throw transientError(
          "CloudUnreachable",
          `${service} is busy, and has asked for no requests in the next ${formatDuration(waitMs)}. ` +
            "Try again then, or ask the cloud's operator for a higher rate limit.",
        );
      }
      await sleep(this.#clock, waitMs, AbortSignal.any([signal]));
      signal.throwIfAborted();
    }
  }

  #remainingMs(service: string): number {
    return Math.max(0, (this.#pausedUntil.get(service) ?? -Infinity) - this.#clock.now());
  }
}
