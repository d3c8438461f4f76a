import type { GroupTemplate } from "../../journal.ts";
import type { Flavor, Quota, QuotaAmounts, QuotaUsage } from "../../model/cloud.ts";
import {
  addAmounts,
  describeShortages,
  freeAmountsOf,
  serverAmountsOf,
  shortagesOf,
  takeAmounts,
} from "../../model/quota.ts";
import type { PoolContext } from "../pool-context.ts";

/** The flavor of the servers that are asked for, and what else they take. */
export interface QuotaDemand extends Flavor {
  readonly usage?: QuotaUsage | undefined;
}

/** A group that exists has taken its own share already, so only its servers count. */
export function quotaDemandOf(
  { snapshot, name, journal, membership }: PoolContext,
  target: GroupTemplate,
): QuotaDemand {
  const usage = snapshot.cloud.quotaUsageOf?.({ pool: name, template: target, settings: journal.inherited });
  return { ...target.flavor, usage: usage && membership.target ? { ...usage, perGroup: undefined } : usage };
}

export const amountsFor = (demand: QuotaDemand, servers: number): QuotaAmounts =>
  addAmounts(demand.usage?.perGroup ?? {}, serverAmountsOf(demand, demand.usage), servers);

/** Tracks the project's free quota, which the pools of one decision share. */
export class QuotaTracker {
  #free: QuotaAmounts;

  /**
   * Quota is reserved for the servers that have been requested and do not exist yet. A server gets its ports and
   * volumes while it builds, so those stay reserved until it runs.
   */
  constructor(quota: Quota, pools: readonly PoolContext[]) {
    this.#free = freeAmountsOf(quota);
    for (const pool of pools) {
      const [template, group] = [pool.operation.target, pool.membership.target];
      if (!template || !group) continue;
      const demand = quotaDemandOf(pool, template);
      this.reserve(demand, Math.max(0, group.size - group.members.length));
      const building = group.members.filter(({ status }) => status === "building").length;
      this.#free = takeAmounts(this.#free, demand.usage?.perServer, building);
    }
  }

  serversThatFit(demand: QuotaDemand): number {
    const { perGroup = {} } = demand.usage ?? {};
    if (shortagesOf(this.#free, perGroup).length > 0) return 0;
    const free = takeAmounts(this.#free, perGroup);
    const fitting = Object.entries(serverAmountsOf(demand, demand.usage)).map(([name, each]) =>
      each > 0 ? (free[name] ?? Infinity) / each : Infinity,
    );
    return Math.max(0, Math.floor(Math.min(...fitting)));
  }

  reserve(demand: QuotaDemand, servers: number): void {
    this.#free = takeAmounts(this.#free, amountsFor(demand, servers));
  }

  /** Names each quota that has too little room for this many servers. */
  describeShortage(demand: QuotaDemand, servers: number): string {
    const figures = describeShortages(shortagesOf(this.#free, amountsFor(demand, servers)));
    return `the project's quota has no room for ${servers} more of flavor ${demand.name} (${figures})`;
  }
}
