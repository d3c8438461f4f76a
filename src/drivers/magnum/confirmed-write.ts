import { transientError, RolloutError } from "../../lib/errors.ts";
import { pollUntil } from "../../lib/poll.ts";
import { formatDuration } from "../../lib/text.ts";
import { isLostReply } from "../../clients/openstack/http/reply.ts";

export interface MagnumWrite {
  /** These words complete the phrase "the request to" in a message. */
  readonly what: string;
  /** The count that the write asks for, if it creates or resizes a group. */
  readonly count?: number;
  readonly send: () => Promise<void>;
  readonly tookEffect: () => Promise<boolean>;
}

/**
 * Sends a write once, and waits until it takes effect. Magnum's API replies before the conductor sees the request, and
 * the conductor only logs its refusals. So neither a reply nor the loss of one shows whether the write happened:
 * https://github.com/openstack/magnum/blob/22.0.0/magnum/conductor/api.py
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
    `Magnum has not started on the request to ${write.what} after ${formatDuration(timeoutMs)}. ${cause}`,
  );
}
