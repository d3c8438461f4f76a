/**
 * Finds the pools that are planned together. A plugin cannot see the program, but Pulumi checks the resources that wait
 * for nothing in one burst, and checks the others only once their dependencies are done. Each burst is a batch.
 */
import { isDeepStrictEqual } from "node:util";
import type { Clock } from "../../src/engine/ports.ts";
import type { PeerPool, RolloutInputs } from "../node-pool/contract.ts";
import { unknownPaths } from "../provider/pool-inputs.ts";

/** A batch ends after this long without a check. A pool that misses its batch is still checked by its own run. */
export const QUIET_MS = 500;

interface CheckedPool {
  readonly inputs: RolloutInputs;
  readonly batch: number;
}

export class PeerBatches {
  readonly #clock: Clock;
  readonly #pools = new Map<string, CheckedPool>();
  #batch = 0;
  #batchEnded = Promise.withResolvers<undefined>();
  #callsUnderWay = 0;
  #cancelTimer: (() => void) | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Keeps the present batch open while a check or a diff runs. */
  async during<T>(call: () => Promise<T>): Promise<T> {
    this.#cancelTimer?.();
    this.#callsUnderWay++;
    try {
      return await call();
    } finally {
      if (--this.#callsUnderWay === 0) this.#cancelTimer = this.#clock.after(QUIET_MS, () => this.#endBatch());
    }
  }

  /** Call this within `during`. */
  add(inputs: RolloutInputs): void {
    this.#pools.set(inputs.__origin.urn, { inputs, batch: this.#batch });
  }

  /** Resolves to the pools of this cluster that start together with this one, itself included. */
  async startingWith(inputs: RolloutInputs): Promise<PeerPool[]> {
    const batch = await this.#completeBatchOf(inputs);
    return this.#peersOf(inputs, (other) => other === batch);
  }

  /** In a preview nothing has changed yet, so the earlier batches are planned as well, each ahead of the next. */
  async upToAndWith(inputs: RolloutInputs): Promise<PeerPool[]> {
    const batch = await this.#completeBatchOf(inputs);
    return this.#peersOf(inputs, (other) => other <= batch);
  }

  async #completeBatchOf({ __origin }: RolloutInputs): Promise<number> {
    const batch = this.#pools.get(__origin.urn)?.batch ?? -1;
    if (batch === this.#batch) await this.#batchEnded.promise;
    return batch;
  }

  #peersOf({ access }: RolloutInputs, isWanted: (batch: number) => boolean): PeerPool[] {
    const peers = [...this.#pools.values()].filter(
      ({ inputs, batch }) => isWanted(batch) && isDeepStrictEqual(inputs.access, access),
    );
    return peers.map(({ inputs: { name, pool }, batch }) => ({
      name,
      pool: unknownPaths(pool).length > 0 ? undefined : pool,
      dependsOn: peers.filter((other) => other.batch < batch).map(({ inputs }) => inputs.name),
    }));
  }

  #endBatch(): void {
    this.#batch++;
    this.#batchEnded.resolve(undefined);
    this.#batchEnded = Promise.withResolvers();
  }
}
