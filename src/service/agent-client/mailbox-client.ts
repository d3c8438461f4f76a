/** Pulumi's end of a mailbox. */
import { isTransient } from "../../lib/errors.ts";
import { sleep } from "../../lib/clock.ts";
import type { Clock } from "../../engine/ports.ts";
import type { MailboxSnapshot, Mailbox } from "../../clients/mailbox/mailbox.ts";
import { HEARTBEAT_SLOT, type MailboxSlot } from "../../clients/mailbox/messages.ts";

const POLL_MS = { least: 200, most: 5000 };

/** These reads and writes ignore the cloud's transient errors, because their caller polls and tries again. */
export class MailboxClient {
  readonly clock: Clock;
  /** This holds the latest transient error until a call works again. */
  lastError: string | undefined;
  readonly #mailbox: Mailbox;
  readonly #signal: AbortSignal;

  constructor(mailbox: Mailbox, clock: Clock, signal: AbortSignal) {
    this.#mailbox = mailbox;
    this.clock = clock;
    this.#signal = signal;
  }

  read(): Promise<MailboxSnapshot | undefined> {
    return this.#ignoreTransientErrors(this.#mailbox.read());
  }

  async put<T>(snapshot: MailboxSnapshot, slot: MailboxSlot<T>, value: T | undefined): Promise<void> {
    await this.#ignoreTransientErrors(this.#mailbox.put(snapshot, slot, value));
  }

  /** Waits for as long as the agent's own poll interval. */
  async waitForNextPoll(snapshot: MailboxSnapshot | undefined): Promise<void> {
    const { least, most } = POLL_MS;
    await sleep(
      this.clock,
      Math.min(most, Math.max(least, snapshot?.get(HEARTBEAT_SLOT)?.pollMs ?? most)),
      this.#signal,
    );
    this.#signal.throwIfAborted();
  }

  async #ignoreTransientErrors<T>(call: Promise<T>): Promise<T | undefined> {
    try {
      const value = await call;
      this.lastError = undefined;
      return value;
    } catch (error) {
      if (!isTransient(error)) throw error;
      this.lastError = error.message;
      return undefined;
    }
  }
}
