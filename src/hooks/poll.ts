import { setTimeout as delay } from "node:timers/promises";
import { isTransient } from "../lib/errors.ts";
import type { Attempt } from "./attempt.ts";

/** What is still missing, to follow "waiting for"; undefined once nothing is. */
export type Awaited = string | undefined;

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 2000;

/** Repeats a step until it has nothing left to wait for, through faults that may pass, up to the hook's timeout. */
export async function persist({ signal, trail }: Attempt, step: () => Promise<Awaited>): Promise<void> {
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(pauseMs * 1.5, LONGEST_PAUSE_MS)) {
    signal.throwIfAborted();
    trail.awaited = await step().catch((error: unknown) => {
      if (!isTransient(error)) throw error;
      return `a fault to pass: ${error.message.replace(/\.$/, "")}`;
    });
    if (trail.awaited === undefined) return;
    await delay(pauseMs, undefined, { signal });
  }
}
