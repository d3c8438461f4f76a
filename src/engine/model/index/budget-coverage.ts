/** Counts the pods that one disruption budget selects, and corrects its status by them. */
import type { DisruptionBudget, Pod, Selector } from "../cluster.ts";
import { isHealthy } from "../pods.ts";

/**
 * Kubernetes does not recount a budget that a pod leaves by changing its labels, as a primary does in a switchover. The
 * status then includes that pod until another one changes. See `updatePod` in
 * https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/controller/disruption/disruption.go
 *
 * Only a whole number as `minAvailable` is measured against the selected pods. Other budgets go by their owners' scale.
 */
function limitedToSelectedPods(budget: DisruptionBudget, selected: number): DisruptionBudget {
  if (typeof budget.minAvailable !== "number" || budget.expected <= selected) return budget;
  return {
    ...budget,
    expected: selected,
    healthy: Math.min(budget.healthy, selected),
    allowed: Math.min(budget.allowed, Math.max(0, selected - budget.required)),
  };
}

export class BudgetCoverage {
  readonly selector: Selector | undefined;
  #reported: DisruptionBudget;
  #corrected: DisruptionBudget | undefined;
  #selected = 0;
  #healthy = 0;

  constructor(reported: DisruptionBudget) {
    this.selector = reported.selector;
    this.#reported = reported;
  }

  /** Stays the same object between changes, since decisions group pods by it. */
  get budget(): DisruptionBudget {
    return (this.#corrected ??= limitedToSelectedPods(this.#reported, this.#selected));
  }

  get reported(): DisruptionBudget {
    return this.#reported;
  }

  get healthy(): number {
    return this.#healthy;
  }

  /** Takes a newer version of the budget that has the same selector. */
  update(reported: DisruptionBudget): void {
    this.#reported = reported;
    this.#corrected = undefined;
  }

  count(pod: Pod, sign: 1 | -1): void {
    this.#selected += sign;
    if (isHealthy(pod)) this.#healthy += sign;
    this.#corrected = undefined;
  }
}
