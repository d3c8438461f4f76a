/** Arithmetic on quotas, which treats those that every cloud has like those that a driver names. */
import type { Flavor, Quota, QuotaAmounts, QuotaUsage } from "./cloud.ts";

const INSTANCES = "instances";
const CORES = "cores";
const RAM = "MiB of RAM";

export const freeAmountsOf = ({ instances, vcpus, ramMiB, others }: Quota): QuotaAmounts => ({
  [INSTANCES]: instances,
  [CORES]: vcpus,
  [RAM]: ramMiB,
  ...others,
});

export const serverAmountsOf = ({ vcpus, ramMiB }: Flavor, usage: QuotaUsage | undefined): QuotaAmounts => ({
  [INSTANCES]: 1,
  [CORES]: vcpus,
  [RAM]: ramMiB,
  ...usage?.perServer,
});

/** Returns `base` plus `times` the `amounts`. */
export function addAmounts(base: QuotaAmounts, amounts: QuotaAmounts = {}, times = 1): QuotaAmounts {
  const sums = Object.entries(amounts).map(([name, amount]) => [name, (base[name] ?? 0) + times * amount] as const);
  return { ...base, ...Object.fromEntries(sums) };
}

/** Returns what is free once `times` the `amounts` are taken. A quota with no limit stays without one. */
export const takeAmounts = (free: QuotaAmounts, amounts: QuotaAmounts = {}, times = 1): QuotaAmounts =>
  Object.fromEntries(Object.entries(free).map(([name, amount]) => [name, amount - times * (amounts[name] ?? 0)]));

export interface Shortage {
  readonly name: string;
  readonly needed: number;
  readonly free: number;
}

export const shortagesOf = (free: QuotaAmounts, needs: QuotaAmounts): Shortage[] =>
  Object.entries(needs)
    .map(([name, needed]) => ({ name, needed, free: Math.max(0, free[name] ?? Infinity) }))
    .filter((each) => each.needed > each.free);

export const describeShortages = (shortages: readonly Shortage[]): string =>
  shortages.map(({ name, needed, free }) => `${name}: ${needed} needed, ${free} free`).join("; ");
