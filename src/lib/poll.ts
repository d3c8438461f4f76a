import { pollDelayMs } from "./backoff.ts";
import { sleep } from "./clock.ts";
import { monotonicClock } from "./system-clock.ts";

const POLL_LIMITS = { firstMs: 50, maxMs: 1000 };

/** Returns false if the time runs out. It waits before each check, the first one included. */
export async function pollUntil(
  condition: () => Promise<boolean>,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<boolean> {
  const start = performance.now();
  for (let waited = 0; waited < timeoutMs; waited = performance.now() - start) {
    await sleep(monotonicClock, pollDelayMs(POLL_LIMITS, waited), signal);
    signal.throwIfAborted();
    if (await condition()) return true;
  }
  return false;
}
