/** Finds PodDisruptionBudgets that would block every drain. */
import type { PolicyResource, ReportViolation, StackValidation } from "@pulumi/policy";
import { pluralize } from "../src/lib/text.ts";
import type { Labels, Requirement, Selector } from "../src/engine/model/cluster.ts";
import { matches, selectorOf } from "../src/engine/model/selectors.ts";
import { type Check, defineRule, checkEach, indexesOf, isExempt, textAt, valueAt } from "./rule.ts";

const VERSIONS = ["kubernetes:policy/v1", "kubernetes:policy/v1beta1"];
const BUDGETS = VERSIONS.map((version) => `${version}:PodDisruptionBudget`);
const WORKLOADS = ["Deployment", "StatefulSet", "ReplicaSet"].map((kind) => `kubernetes:apps/v1:${kind}`);

const ALLOWS_NO_EVICTION = { maxUnavailable: /^0+%?$/, minAvailable: /^100%$/ };

function checkSpec(name: string, spec: unknown, report: ReportViolation): void {
  checkEach(Object.entries(ALLOWS_NO_EVICTION), ([key, pattern]) => {
    const found = textAt(spec, key);
    if (found === undefined || !pattern.test(found)) return;
    report(
      `PodDisruptionBudget ${name} has ${key}: ${found}, which never allows an eviction, so no node with its pods ` +
        "can be drained. Use maxUnavailable: 1.",
    );
  });
}

const checkBudget: Check = ({ name, props }, report) => checkSpec(name, props.spec, report);

const checkList: Check = ({ name, props }, report) =>
  checkEach(indexesOf(props.items), (index) =>
    checkSpec(`${name}.items[${index}]`, valueAt(props, "items", index, "spec"), report),
  );

const nameOf = ({ type, name }: PolicyResource): string => `${type.split(":").at(-1) ?? ""} ${name}`;
const namespaceOf = ({ props }: PolicyResource): string => textAt(props, "metadata", "namespace") ?? "default";
const inSameNamespace = (a: PolicyResource, b: PolicyResource): boolean =>
  a.provider?.urn === b.provider?.urn && namespaceOf(a) === namespaceOf(b);

function selectorIn({ type, props }: PolicyResource): Selector | undefined {
  const given = valueAt(props, "spec", "selector") as
    { matchLabels?: Labels; matchExpressions?: Partial<Requirement>[] } | undefined;
  if (!given) return undefined;
  const expressions = (given.matchExpressions ?? []).map(
    (expression) => ({ values: [], ...expression }) as Requirement,
  );
  const selector = [...selectorOf(given.matchLabels ?? {}), ...expressions];
  // An empty selector matches every pod in v1, and none in v1beta1.
  return selector.length === 0 && type.includes("v1beta1") ? undefined : selector;
}

const covers = (budget: PolicyResource, workload: PolicyResource): boolean =>
  inSameNamespace(budget, workload) &&
  matches(selectorIn(budget), (valueAt(workload.props, "spec", "template", "metadata", "labels") ?? {}) as Labels);

const isAutoscaled = (workload: PolicyResource, resources: readonly PolicyResource[]): boolean =>
  resources.some(
    (scaler) =>
      /:(HorizontalPodAutoscaler|ScaledObject)$/.test(scaler.type) &&
      inSameNamespace(scaler, workload) &&
      textAt(scaler.props, "spec", "scaleTargetRef", "name") === textAt(workload.props, "metadata", "name"),
  );

function checkReplicas(budget: PolicyResource, resources: readonly PolicyResource[], report: ReportViolation): void {
  const minAvailable = textAt(budget.props, "spec", "minAvailable");
  if (minAvailable === undefined || ALLOWS_NO_EVICTION.minAvailable.test(minAvailable)) return;
  const covered = resources.filter((resource) => WORKLOADS.includes(resource.type) && covers(budget, resource));
  if (covered.some((workload) => isAutoscaled(workload, resources))) return;
  const replicas = covered.reduce((sum, { props }) => sum + Number(textAt(props, "spec", "replicas") ?? 1), 0);
  // A percentage rounds up: 80% of 3 replicas is 2.4, which requires all 3.
  const required = minAvailable.endsWith("%")
    ? Math.ceil((Number.parseInt(minAvailable) * replicas) / 100)
    : Number(minAvailable);
  if (!(replicas > 0 && required >= replicas)) return;
  report(
    `${nameOf(budget)} has minAvailable: ${minAvailable} of the ${pluralize(replicas, "replica")} of ` +
      `${covered.map(nameOf).join(" and ")}, so it never allows an eviction. Add replicas, or use maxUnavailable: 1.`,
    budget.urn,
  );
}

/** Only the whole stack shows which workloads a budget covers. */
const checkStack: StackValidation = (stack, report) => {
  const resources = stack.resources.filter(({ urn }) => !isExempt(urn, stack));
  const budgets = resources.filter(({ type }) => BUDGETS.includes(type));
  checkEach(resources, (resource) => {
    if (BUDGETS.includes(resource.type)) checkReplicas(resource, resources, report);
    const overlapping = WORKLOADS.includes(resource.type) ? budgets.filter((budget) => covers(budget, resource)) : [];
    if (overlapping.length < 2) return;
    report(
      `${nameOf(resource)} is under ${overlapping.map(nameOf).join(" and ")}, and Kubernetes evicts no pod that has ` +
        "two budgets. Narrow their selectors, or remove all but one.",
      resource.urn,
    );
  });
};

export const budgetsAllowEviction = {
  ...defineRule({
    name: "budgets-allow-eviction",
    description: "Every PodDisruptionBudget can allow an eviction.",
    checks: Object.fromEntries(
      BUDGETS.flatMap((type) => [
        [type, [checkBudget]],
        [`${type}Patch`, [checkBudget]],
        [`${type}List`, [checkList]],
      ]),
    ),
  }),
  validateStack: checkStack,
};
