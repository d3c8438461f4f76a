import { RolloutError } from "../../lib/errors.ts";
import type { JournalPort } from "../ports.ts";
import type { PortCalls } from "./port-calls.ts";
import type { SimulationTiming } from "./settings.ts";

export class Journals {
  /** By pool. */
  readonly texts = new Map<string, string>();
  readonly #versions = new Map<string, number>();
  readonly #calls: PortCalls;
  readonly #timing: SimulationTiming;

  constructor(calls: PortCalls, timing: SimulationTiming) {
    this.#calls = calls;
    this.#timing = timing;
  }

  portFor(signal: AbortSignal): JournalPort {
    let seen = new Map<string, number>();
    const call = <Result>(method: keyof JournalPort, subject: string, effect: () => Result): Promise<Result> =>
      this.#calls.make({ kind: `journal.${method}`, subject, signal, latencyMs: this.#timing.callMs }, effect);
    const put = (pool: string, text: string | undefined): void => {
      const version = this.#versions.get(pool) ?? 0;
      if (this.texts.has(pool) && version !== (seen.get(pool) ?? 0)) {
        throw new RolloutError("ConcurrentChange", `Another runner has written the journal of pool ${pool}.`);
      }
      for (const versions of [this.#versions, seen]) versions.set(pool, version + 1);
      if (text === undefined) this.texts.delete(pool);
      else this.texts.set(pool, text);
    };
    return {
      readAll: () =>
        call("readAll", "", () => {
          seen = new Map(this.#versions);
          return new Map(this.texts);
        }),
      write: (pool, text) => call("write", pool, () => put(pool, text)),
      remove: (pool) => call("remove", pool, () => put(pool, undefined)),
    };
  }
}
