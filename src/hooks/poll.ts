import { setTimeout as delay } from "node:timers/promises";
import { isTransient } from "../lib/errors.ts";
import type { HookAttempt } from "./attempt.ts";

/** What is still missing, to follow "waiting for"; undefined once nothing is. */
export type PendingReason = string | undefined;

const FIRST_POLL_MS = 100;
const MAX_POLL_MS = 2000;

/** Repeats a step until it has nothing left to wait for, through faults that may pass, up to the hook's timeout. */
export async function pollUntilDone(
  { signal, progress }: HookAttempt,
  step: () => Promise<PendingReason>,
): Promise<void> {
  for (let pauseMs = FIRST_POLL_MS; ; pauseMs = Math.min(pauseMs * 1.5, MAX_POLL_MS)) {
    signal.throwIfAborted();
    progress.waitingFor = await step().catch((error: unknown) => {
      if (!isTransient(error)) throw error;
      return `an error to clear: ${error.message}`;
    });
    if (progress.waitingFor === undefined) return;
    await delay(pauseMs, undefined, { signal });
  }
}
