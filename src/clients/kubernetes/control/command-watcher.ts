import { isDeepStrictEqual } from "node:util";
import type { ControlPort, Order, Witness } from "../../../engine/ports.ts";
import type { Api } from "../http/client.ts";
import { isForbidden } from "../http/errors.ts";
import { Mirror, WATCH_TIMING } from "../watch/informer.ts";
import { ORDERS, ordersIn, readOrders, withdrawOrder } from "./commands.ts";

const POLL_MS = 5000;

type Orders = ReadonlyMap<string, Order>;

/** Brings a runner its orders, and clears each away once its pool has ended. */
export class OrderWatch implements ControlPort, Witness {
  readonly #api: Api;
  readonly #pollMs: number;
  #orders: Orders = new Map();

  constructor(api: Api, pollMs = POLL_MS) {
    this.#api = api;
    this.#pollMs = pollMs;
  }

  async watch(onChange: (orders: Orders) => void): Promise<void> {
    const report = (orders: Orders): void => {
      if (isDeepStrictEqual(orders, this.#orders)) return;
      this.#orders = orders;
      onChange(orders);
    };
    onChange(this.#orders);
    const mirror = new Mirror(this.#api, {
      resource: "configmaps",
      only: ORDERS,
      trim: ordersIn,
      timing: WATCH_TIMING,
      onChange: (orders, removed) => report(removed ? new Map() : orders),
      onHealth: () => undefined,
    });
    try {
      await mirror.start(this.#api.signal);
    } catch {
      this.#api.signal.throwIfAborted();
      this.#poll(report).catch(() => undefined);
    }
  }

  async concluded(pool: string): Promise<undefined> {
    // One that stays behind names an operation that is over, and so means nothing.
    if (this.#orders.has(pool)) await withdrawOrder(this.#api, pool).catch(() => undefined);
  }

  /** For a runner that may read the ConfigMap but not watch it. Ends with the signal, or if it may not even read. */
  async #poll(report: (orders: Orders) => void): Promise<void> {
    for (;;) {
      await this.#api.sleep(this.#pollMs);
      try {
        report(await readOrders(this.#api));
      } catch (error) {
        if (isForbidden(error)) return;
      }
    }
  }
}
