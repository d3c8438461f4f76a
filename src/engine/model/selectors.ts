import {
  type Labels,
  type SchedulingConstraints,
  type Node,
  NODE_NAME_FIELD,
  type NodeTerms,
  type Requirement,
  type Selector,
  type Taint,
  type Toleration,
} from "./cluster.ts";

/**
 * Kubernetes compares only decimal integers, while `Number` also reads "", "1.5" and "0x10". See Requirement.Matches in
 * https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/apimachinery/pkg/labels/selector.go
 */
const integerOf = (text = ""): number => (/^[-+]?\d+$/.test(text) ? Number(text) : NaN);

function meetsRequirement({ operator, values }: Requirement, actual: string | undefined): boolean {
  switch (operator) {
    case "In":
      return actual !== undefined && values.includes(actual);
    case "NotIn":
      return actual === undefined || !values.includes(actual);
    case "Exists":
      return actual !== undefined;
    case "DoesNotExist":
      return actual === undefined;
    case "Gt":
      return integerOf(actual) > integerOf(values[0]);
    case "Lt":
      return integerOf(actual) < integerOf(values[0]);
  }
}

const labelOf = (labels: Labels, key: string): string | undefined =>
  Object.hasOwn(labels, key) ? labels[key] : undefined;

export const matches = (selector: Selector | undefined, labels: Labels): boolean =>
  selector?.every((requirement) => meetsRequirement(requirement, labelOf(labels, requirement.key))) ?? false;

export const selectorOf = (labels: Labels): Selector =>
  Object.entries(labels).map(([key, value]) => ({ key, operator: "In", values: [value] }));

export const matchesNodeTerms = (terms: NodeTerms | undefined, node: Node): boolean =>
  terms?.some((term) =>
    term.every((requirement) =>
      meetsRequirement(
        requirement,
        requirement.key === NODE_NAME_FIELD ? node.name : labelOf(node.labels, requirement.key),
      ),
    ),
  ) ?? true;

export const selectsNode = (constraints: SchedulingConstraints, node: Node): boolean =>
  matches(constraints.nodeSelector, node.labels) && matchesNodeTerms(constraints.nodeAffinity, node);

export const tolerates = (tolerations: readonly Toleration[], taint: Taint): boolean =>
  tolerations.some(
    ({ key, operator, value = "", effect }) =>
      (!effect || effect === taint.effect) &&
      (!key || key === taint.key) &&
      (operator === "Exists" || value === (taint.value ?? "")),
  );

/** Returns the first taint that keeps a pod with these constraints off a node. */
export const untoleratedTaint = (constraints: SchedulingConstraints, taints: readonly Taint[]): Taint | undefined =>
  taints.find((taint) => taint.effect !== "PreferNoSchedule" && !tolerates(constraints.tolerations, taint));
