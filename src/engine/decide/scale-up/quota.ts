import type { Flavor, Quota } from "../../model/cloud.ts";
import type { PoolContext } from "../pool-context.ts";

/** Tracks the project's free quota, which the pools of one decision share. */
export class QuotaTracker {
  #free: Quota;

  /** Quota is reserved for the servers that have been requested and do not exist yet. */
  constructor(quota: Quota, pools: readonly PoolContext[]) {
    this.#free = quota;
    for (const { operation, membership } of pools) {
      if (!operation.target || !membership.target) continue;
      this.reserve(operation.target.flavor, Math.max(0, membership.target.size - membership.target.members.length));
    }
  }

  serversThatFit({ vcpus, ramMiB }: Flavor): number {
    const free = this.#free;
    const fitting = Math.min(free.instances, free.vcpus / Math.max(vcpus, 1), free.ramMiB / Math.max(ramMiB, 1));
    return Math.max(0, Math.floor(fitting));
  }

  reserve({ vcpus, ramMiB }: Flavor, servers: number): void {
    const free = this.#free;
    this.#free = {
      instances: free.instances - servers,
      vcpus: free.vcpus - servers * vcpus,
      ramMiB: free.ramMiB - servers * ramMiB,
    };
  }

  /** Names each quota that has too little room for this many servers. */
  describeShortage({ name, vcpus, ramMiB }: Flavor, servers: number): string {
    const needs = [
      ["instances", servers, this.#free.instances],
      ["cores", servers * vcpus, this.#free.vcpus],
      ["MiB of RAM", servers * ramMiB, this.#free.ramMiB],
    ] as const;
    const short = needs.filter(([, needed, free]) => needed > free);
    const figures = short.map(([what, needed, free]) => `${what}: ${needed} needed, ${Math.max(0, free)} free`);
    return `the project's quota has no room for ${servers} more of flavor ${name} (${figures.join("; ")})`;
  }
}
