/** A number of nodes, given outright or as a share of the pool. */
export type Amount = { readonly count: number } | { readonly percent: number };

export function resolveAmount(amount: Amount, total: number, round: "up" | "down"): number {
  if ("count" in amount) return amount.count;
  const share = (amount.percent * total) / 100;
  return round === "up" ? Math.ceil(share) : Math.floor(share);
}

export const isZero = (amount: Amount): boolean => ("count" in amount ? amount.count : amount.percent) === 0;
