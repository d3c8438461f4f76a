import type { BudgetFacts } from "./timeline.ts";

/** How many of `expected` pods must be ready. Both kinds of percentage round up. */
export function requiredBy({ minAvailable, maxUnavailable }: BudgetFacts, expected: number): number {
  const count = (amount: number | string): number =>
    typeof amount === "number" ? amount : Math.ceil((Number.parseInt(amount) * expected) / 100);
  return maxUnavailable === undefined ? count(minAvailable ?? 0) : Math.max(expected - count(maxUnavailable), 0);
}
