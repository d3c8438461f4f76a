/** Pulumi's end of a mailbox. */
import { isTransient } from "../../lib/errors.ts";
import { pause } from "../../engine/loop/sleep.ts";
import type { Clock } from "../../engine/ports.ts";
import type { Mail, Mailbox } from "../channel/mailbox.ts";
import { CARD, type Slot } from "../channel/messages.ts";

const POLL_MS = { least: 200, most: 5000 };

/** Reads and writes that ride out the cloud's brief faults, for a caller that polls. */
export class Line {
  readonly clock: Clock;
  /** The latest brief fault, until a call works again. */
  trouble: string | undefined;
  readonly #mailbox: Mailbox;
  readonly #signal: AbortSignal;

  constructor(mailbox: Mailbox, clock: Clock, signal: AbortSignal) {
    this.#mailbox = mailbox;
    this.clock = clock;
    this.#signal = signal;
  }

  read(): Promise<Mail | undefined> {
    return this.#patiently(this.#mailbox.read());
  }

  async put<T>(mail: Mail, slot: Slot<T>, value: T | undefined): Promise<void> {
    await this.#patiently(this.#mailbox.put(mail, slot, value));
  }

  /** For as long as the agent takes between its own looks. */
  async rest(mail: Mail | undefined): Promise<void> {
    const { least, most } = POLL_MS;
    await pause(this.clock, Math.min(most, Math.max(least, mail?.get(CARD)?.pollMs ?? most)), this.#signal);
    this.#signal.throwIfAborted();
  }

  async #patiently<T>(call: Promise<T>): Promise<T | undefined> {
    try {
      const value = await call;
      this.trouble = undefined;
      return value;
    } catch (error) {
      if (!isTransient(error)) throw error;
      this.trouble = error.message;
      return undefined;
    }
  }
}
