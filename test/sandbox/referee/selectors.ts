import type { V1LabelSelectorRequirement, V1NodeSelectorTerm } from "@kubernetes/client-node";
import type { Wire } from "../cluster/kinds.ts";
import type { BudgetFacts, NodeFacts, PodFacts } from "./timeline.ts";

function satisfies(value: string | undefined, { operator, values = [] }: Wire<V1LabelSelectorRequirement>): boolean {
  if (operator === "Exists") return value !== undefined;
  if (operator === "DoesNotExist") return value === undefined;
  if (operator === "Gt") return Number(value) > Number(values[0]);
  if (operator === "Lt") return Number(value) < Number(values[0]);
  return (value !== undefined && values.includes(value)) === (operator === "In");
}

export function selects({ namespace, selector }: Pick<BudgetFacts, "namespace" | "selector">, pod: PodFacts): boolean {
  if (!selector || namespace !== pod.namespace) return false;
  return (
    Object.entries(selector.matchLabels ?? {}).every(([key, value]) => pod.labels[key] === value) &&
    (selector.matchExpressions ?? []).every((expression) => satisfies(pod.labels[expression.key], expression))
  );
}

/** A node's name is the only field that a term may ask for. */
export function matchesTerm(term: Wire<V1NodeSelectorTerm>, { name, labels }: NodeFacts): boolean {
  const { matchExpressions = [], matchFields = [] } = term;
  return (
    matchExpressions.every((expression) => satisfies(labels[expression.key], expression)) &&
    matchFields.every((field) => satisfies(name, field))
  );
}
