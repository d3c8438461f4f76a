import prettyMs from "pretty-ms";
import { transientError, RolloutError } from "../../lib/errors.ts";
import { isLostReply } from "../../clients/openstack/http/reply.ts";
import { sleep } from "../../lib/clock.ts";
import { monotonicClock } from "../../lib/system-clock.ts";

const FIRST_POLL_MS = 50;
const LONGEST_POLL_MS = 1000;

/** Polls quickly at first, then at a tenth of the time waited. False if the time runs out. */
export async function pollUntil(
  condition: () => Promise<boolean>,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<boolean> {
  const start = performance.now();
  for (let waited = 0; waited < timeoutMs; waited = performance.now() - start) {
    await sleep(monotonicClock, Math.min(Math.max(FIRST_POLL_MS, waited / 10), LONGEST_POLL_MS), signal);
    signal.throwIfAborted();
    if (await condition()) return true;
  }
  return false;
}

export interface MagnumWrite {
  /** Completes "the request to". */
  readonly what: string;
  readonly send: () => Promise<void>;
  readonly tookEffect: () => Promise<boolean>;
}

/**
 * Sends a write once, and waits until it shows. Magnum accepts a write before its conductor sees it, and the
 * conductor's refusals reach only its log, so the reply proves nothing, and neither does losing it.
 */
export async function sendAndConfirm(write: MagnumWrite, timeoutMs: number, signal: AbortSignal): Promise<void> {
  let lost: RolloutError | undefined;
  try {
    await write.send();
  } catch (error) {
    if (!isLostReply(error)) throw error;
    lost = error;
  }
  if (await pollUntil(write.tookEffect, timeoutMs, signal)) return;
  const cause = lost?.message ?? "If this goes on, ask the cloud's operator to look in magnum-conductor's log.";
  throw transientError(
    lost?.reason ?? "CloudError",
    `Magnum has not started on the request to ${write.what} after ${prettyMs(timeoutMs)}. ${cause}`,
  );
}
