import { messageOf, RolloutError } from "../../lib/errors.ts";
import { type Goal, isForcedDelete, isRetainingDelete } from "../goal.ts";
import type { Node } from "../model/cluster.ts";
import type { EtcdReading } from "../model/etcd.ts";
import type { Clock, EtcdPort } from "../ports.ts";

const INTERVAL_MS = 1000;

export interface EtcdPollerOptions {
  readonly port: EtcdPort | undefined;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  readonly tickMs: number | undefined;
  readonly goals: () => readonly Goal[];
  readonly nodesOf: (pool: string) => Node[];
  readonly onChange: () => void;
  readonly onFatal: (error: unknown) => void;
}

/** Reads the etcd of each control plane in the run, for as long as there is one. */
export class EtcdPoller {
  readonly readings = new Map<string, EtcdReading>();
  readonly #options: EtcdPollerOptions;
  /** Identifies each pool's latest read, so that a slow read never replaces one that began after it. */
  readonly #latest = new Map<string, object>();
  #cancel: (() => void) | undefined;
  #polling = false;

  constructor(options: EtcdPollerOptions) {
    this.#options = options;
    options.signal.addEventListener("abort", () => this.#cancel?.());
  }

  ensurePolling(): void {
    const { goals, clock, signal, tickMs = 0, onFatal } = this.#options;
    const etcdGoals = goals().filter(
      (goal) => goal.spec.controlPlane?.etcd && !isForcedDelete(goal) && !isRetainingDelete(goal),
    );
    if (this.#polling || etcdGoals.length === 0 || signal.aborted) return;
    this.#polling = true;
    const again = (): void => {
      this.#polling = false;
      this.ensurePolling();
    };
    Promise.all(etcdGoals.map((goal) => this.read(goal))).then(() => {
      if (!signal.aborted) this.#cancel = clock.after(Math.max(INTERVAL_MS, tickMs), again);
    }, onFatal);
  }

  /** Reads etcd now, without waiting for the next poll. */
  async read({ spec }: Goal): Promise<EtcdReading> {
    const { port, nodesOf, onChange } = this.#options;
    const { name, controlPlane } = spec;
    if (!port || !controlPlane?.etcd)
      throw new RolloutError("EtcdUnreachable", `This runner has no way to reach the etcd of pool ${name}.`);
    const readToken = {};
    this.#latest.set(name, readToken);
    const reading = await port.read(controlPlane.etcd, nodesOf(name)).catch((error: unknown) => {
      if (!(error instanceof RolloutError)) throw error;
      return { error: messageOf(error) };
    });
    if (this.#latest.get(name) !== readToken) return reading;
    if (JSON.stringify(reading) !== JSON.stringify(this.readings.get(name))) onChange();
    this.readings.set(name, reading);
    return reading;
  }

  async remove({ spec }: Goal, memberId: string): Promise<void> {
    const { port, nodesOf } = this.#options;
    if (spec.controlPlane?.etcd) await port?.remove(spec.controlPlane.etcd, nodesOf(spec.name), memberId);
  }
}
