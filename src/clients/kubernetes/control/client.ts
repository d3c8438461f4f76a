/** A run as another terminal sees and steers it. */
import type { Order } from "../../../engine/ports.ts";
import type { Api } from "../http/client.ts";
import { holderOf, LEASE_PATH, LOCK_TIMING, type LockTiming, pulseOf } from "../state/lease-lock.ts";
import type { RawLease } from "../api-types.ts";
import { type News, newsIn } from "./published-status.ts";
import { giveOrder, readOrders, withdrawOrder } from "./commands.ts";

export interface LiveRunner {
  readonly identity: string;
  readonly news: News | undefined;
}

export interface Desk {
  /** Undefined if none is alive. One that was killed passes for alive until its Lease runs out. */
  runner(): Promise<LiveRunner | undefined>;
  orders(): Promise<Map<string, Order>>;
  give(pool: string, order: Order): Promise<void>;
  withdraw(pool: string): Promise<void>;
}

export const createDesk = (api: Api, timing = LOCK_TIMING): Desk => ({
  runner: runnerFinder(api, timing),
  orders: () => readOrders(api),
  give: (pool, order) => giveOrder(api, pool, order),
  withdraw: (pool) => withdrawOrder(api, pool),
});

function runnerFinder(api: Api, { leaseMs, renewMs, pollMs }: LockTiming): Desk["runner"] {
  let deadPulse: string | undefined;
  const isRecent = ({ spec }: RawLease): boolean => Math.abs(Date.now() - Date.parse(spec?.renewTime ?? "")) < leaseMs;
  return async () => {
    const deadline = performance.now() + renewMs + 2 * pollMs;
    let firstPulse: string | undefined;
    // A Lease that looks old may only come from a clock that is off, so wait for one renewal.
    for (;;) {
      const lease = await api.get<RawLease>(LEASE_PATH);
      if (!lease || holderOf(lease) === "" || pulseOf(lease) === deadPulse) return undefined;
      firstPulse ??= pulseOf(lease);
      if (isRecent(lease) || pulseOf(lease) !== firstPulse) return { identity: holderOf(lease), news: newsIn(lease) };
      if (performance.now() >= deadline) {
        deadPulse = firstPulse;
        return undefined;
      }
      await api.sleep(pollMs);
    }
  };
}
