import type { ControllerPort, ControllerState, AutoscalerHandover } from "../../../src/engine/ports.ts";
import type { PortCalls } from "../../../src/engine/simulation/port-calls.ts";

const NAME = "the autoscaler";

/** Records what the cluster's autoscaler is told. It scales nothing by itself. */
export class Autoscalers {
  /** Unless an autoscaler is installed, a run gets no controller port. */
  installed = false;
  /** If this is set, the autoscaler cannot be parked, and preflight refuses with this message. */
  configError: string | undefined;
  /** The pools that keep the autoscaler parked. */
  readonly holders = new Set<string>();
  readonly successions: AutoscalerHandover[] = [];
  readonly #calls: PortCalls;

  constructor(calls: PortCalls) {
    this.#calls = calls;
  }

  list(): ControllerState[] {
    const parked = this.holders.size > 0 ? { pools: [...this.holders], restore: [] } : undefined;
    return this.installed ? [{ name: NAME, shouldPark: true, blockedReason: this.configError, parked }] : [];
  }

  portFor(signal: AbortSignal): ControllerPort | undefined {
    if (!this.installed) return undefined;
    return {
      list: () => this.#calls.make({ kind: "controllers.list", subject: "", signal, latencyMs: 10 }, () => this.list()),
      park: (pool) =>
        this.#calls.make({ kind: "controllers.park", subject: pool, signal, latencyMs: 1000 }, () => {
          this.holders.add(pool);
          return [NAME];
        }),
      release: (pool, handover) =>
        this.#calls.make({ kind: "controllers.release", subject: pool, signal, latencyMs: 10 }, () => {
          this.holders.delete(pool);
          if (handover) this.successions.push(handover);
        }),
    };
  }
}
