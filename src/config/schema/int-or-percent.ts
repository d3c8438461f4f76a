/** A number of nodes is given outright or as a share of the pool. */
export type IntOrPercent = { readonly count: number } | { readonly percent: number };

export function resolveIntOrPercent(amount: IntOrPercent, total: number, round: "up" | "down"): number {
  if ("count" in amount) return amount.count;
  const share = (amount.percent * total) / 100;
  return round === "up" ? Math.ceil(share) : Math.floor(share);
}

export const isZero = (amount: IntOrPercent): boolean => ("count" in amount ? amount.count : amount.percent) === 0;
