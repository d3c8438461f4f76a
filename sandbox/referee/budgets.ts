import type { V1LabelSelectorRequirement } from "@kubernetes/client-node";
import type { Wire } from "../cluster/kinds.ts";
import type { BudgetFacts, PodFacts } from "./timeline.ts";

function satisfies(value: string | undefined, { operator, values = [] }: Wire<V1LabelSelectorRequirement>): boolean {
  if (operator === "Exists") return value !== undefined;
  if (operator === "DoesNotExist") return value === undefined;
  return (value !== undefined && values.includes(value)) === (operator === "In");
}

export function selects({ namespace, selector }: BudgetFacts, pod: PodFacts): boolean {
  if (!selector || namespace !== pod.namespace) return false;
  return (
    Object.entries(selector.matchLabels ?? {}).every(([key, value]) => pod.labels[key] === value) &&
    (selector.matchExpressions ?? []).every((expression) => satisfies(pod.labels[expression.key], expression))
  );
}

/** How many of `expected` pods must be ready. Both kinds of percentage round up. */
export function requiredBy({ minAvailable, maxUnavailable }: BudgetFacts, expected: number): number {
  const count = (amount: number | string): number =>
    typeof amount === "number" ? amount : Math.ceil((Number.parseInt(amount) * expected) / 100);
  return maxUnavailable === undefined ? count(minAvailable ?? 0) : Math.max(expected - count(maxUnavailable), 0);
}
