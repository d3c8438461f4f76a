import type { ControllerPort, Succession } from "../ports.ts";
import type { Calls } from "./calls.ts";

/** Records what the cluster's autoscaler is told. It scales nothing by itself. */
export class Autoscalers {
  /** Without one, a run asks nothing of this port. */
  installed = false;
  /** The pools that keep it parked. */
  readonly holders = new Set<string>();
  readonly successions: Succession[] = [];
  readonly #calls: Calls;

  constructor(calls: Calls) {
    this.#calls = calls;
  }

  portFor(signal: AbortSignal): ControllerPort | undefined {
    if (!this.installed) return undefined;
    return {
      park: (pool) =>
        this.#calls.make({ kind: "controllers.park", subject: pool, signal, latencyMs: 1000 }, () => {
          this.holders.add(pool);
          return ["the autoscaler"];
        }),
      release: (pool, succession) =>
        this.#calls.make({ kind: "controllers.release", subject: pool, signal, latencyMs: 10 }, () => {
          this.holders.delete(pool);
          if (succession) this.successions.push(succession);
        }),
    };
  }
}
