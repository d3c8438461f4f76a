import { setTimeout as delay } from "node:timers/promises";

/** Ends early, and without an error, when any of the signals aborts. */
export const sleepUnlessAborted = (ms: number, ...signals: AbortSignal[]): Promise<void> =>
  delay(ms, undefined, { signal: AbortSignal.any(signals) }).catch(() => undefined);
