import { isTransient } from "../lib/errors.ts";
import type { HookAttempt } from "./attempt.ts";
import { sleep } from "../lib/clock.ts";
import { monotonicClock } from "../lib/system-clock.ts";
import { type Backoff, backoffMs } from "../lib/backoff.ts";

/** This text follows the words "waiting for". It is undefined once there is nothing to wait for. */
export type PendingReason = string | undefined;

const POLL_BACKOFF: Backoff = { firstMs: 100, maxMs: 2000, factor: 1.5 };

/** Repeats a step until it has nothing left to wait for, or until the hook times out. Transient errors are retried. */
export async function pollUntilDone(
  { signal, progress }: HookAttempt,
  step: () => Promise<PendingReason>,
): Promise<void> {
  for (let polls = 0; ; polls++) {
    signal.throwIfAborted();
    progress.waitingFor = await step().catch((error: unknown) => {
      if (!isTransient(error)) throw error;
      return `an error to clear: ${error.message}`;
    });
    if (progress.waitingFor === undefined) return;
    await sleep(monotonicClock, backoffMs(POLL_BACKOFF, polls), signal);
  }
}
