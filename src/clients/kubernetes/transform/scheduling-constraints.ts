import type { HostPort, Labels, Needs, PodTerm, Spread, TaintEffect, Toleration } from "../../../engine/model/cluster.ts";
import { selectorOf } from "../../../engine/model/selectors.ts";
import type { RawPodSpec, RawPodStatus, RawPodTerm, RawSpread, RawToleration } from "../api-types.ts";
import { isSidecar, requestsOf } from "./resource-requests.ts";
import { pick, trimNodeTerms, trimSelector } from "./selectors.ts";

type Spec = Partial<RawPodSpec>;

export interface PodSource {
  readonly namespace: string;
  readonly labels: Labels;
  readonly spec: Spec;
  readonly status?: RawPodStatus;
}

const NAMESPACE_NAME = "kubernetes.io/metadata.name";

// Held weakly, so that a process that runs for months does not keep the constraints of every pod it has seen.
const interned = new Map<string, WeakRef<Needs>>();
const collected = new FinalizationRegistry<string>((key) => {
  if (!interned.get(key)?.deref()) interned.delete(key);
});

/** Equal constraints give the same object, on whose identity the scheduling model memoises. */
export function needsOf(source: PodSource): Needs {
  const needs = readNeeds(source);
  const key = JSON.stringify(needs);
  const known = interned.get(key)?.deref();
  if (known) return known;
  interned.set(key, new WeakRef(needs));
  collected.register(needs, key);
  return needs;
}

const attractionsOf = (spec: Spec): RawPodTerm[] =>
  spec.affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];

const repulsionsOf = (spec: Spec): RawPodTerm[] =>
  spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];

function readNeeds({ namespace, labels, spec, status }: PodSource): Needs {
  // What is not modelled must never refuse a node, so it is read in the way that forbids least.
  const termOf = (term: RawPodTerm, otherwise: PodTerm["namespaces"]): PodTerm => ({
    selector: trimSelector(term.labelSelector),
    namespaces: namespacesOf(term, namespace) ?? otherwise,
    topologyKey: term.topologyKey,
  });
  return {
    requests: requestsOf(spec, status),
    nodeSelector: selectorOf(spec.nodeSelector ?? {}),
    nodeAffinity: trimNodeTerms(spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution),
    tolerations: (spec.tolerations ?? []).map(tolerationOf),
    hostPorts: hostPortsOf(spec),
    affinity: attractionsOf(spec).map((term) => termOf(term, "all")),
    antiAffinity: repulsionsOf(spec).map((term) => termOf(term, term.namespaces ?? [])),
    spread: (spec.topologySpreadConstraints ?? [])
      .filter(({ whenUnsatisfiable }) => whenUnsatisfiable === "DoNotSchedule")
      .map((constraint) => spreadOf(constraint, labels)),
    unmodelled: unmodelledOf(spec, namespace),
  };
}

/** Undefined if the term picks namespaces by labels, which are not watched. */
function namespacesOf(
  { namespaces = [], namespaceSelector }: RawPodTerm,
  own: string,
): PodTerm["namespaces"] | undefined {
  const selector = trimSelector(namespaceSelector);
  if (!selector) return namespaces.length > 0 ? namespaces : [own];
  const [only, ...others] = selector;
  if (!only) return "all";
  const byName = others.length === 0 && only.key === NAMESPACE_NAME && only.operator === "In";
  return byName ? [...new Set([...namespaces, ...only.values])] : undefined;
}

const tolerationOf = ({ key, operator = "Equal", value, effect }: RawToleration): Toleration => ({
  ...(key && { key }),
  operator: operator === "Equal" ? "Equal" : "Exists",
  ...(value && { value }),
  ...(effect && { effect: effect as TaintEffect }),
});

function hostPortsOf({ containers = [], initContainers = [], hostNetwork }: Spec): HostPort[] {
  return [...initContainers.filter(isSidecar), ...containers]
    .flatMap(({ ports }) => ports ?? [])
    .map(({ hostPort, containerPort, protocol = "TCP", hostIP = "0.0.0.0" }) => ({
      port: hostPort ?? (hostNetwork ? containerPort : 0),
      protocol,
      address: hostIP,
    }))
    .filter(({ port }) => port > 0);
}

function spreadOf(constraint: RawSpread, labels: Labels): Spread {
  const { matchLabelKeys = [], topologyKey, maxSkew, minDomains = 1 } = constraint;
  const written = trimSelector(constraint.labelSelector);
  // From 1.34 the API server has folded the keys in already.
  const isUnfolded = (key: string): boolean =>
    matchLabelKeys.includes(key) && !written?.some((each) => each.key === key);
  return {
    selector: written && [...written, ...selectorOf(pick(labels, isUnfolded))],
    topologyKey,
    maxSkew,
    minDomains,
    honoursNodeAffinity: constraint.nodeAffinityPolicy !== "Ignore",
    honoursTaints: constraint.nodeTaintsPolicy === "Honor",
  };
}

function unmodelledOf(spec: Spec, namespace: string): string[] {
  const { schedulerName = "default-scheduler", resourceClaims = [], schedulingGates = [], tolerations = [] } = spec;
  const terms = [...attractionsOf(spec), ...repulsionsOf(spec)];
  return [
    ...(schedulerName === "default-scheduler" ? [] : [`scheduler ${schedulerName}`]),
    ...resourceClaims.map(({ name }) => `resource claim ${name}`),
    ...schedulingGates.map(({ name }) => `scheduling gate ${name}`),
    ...tolerations.flatMap(({ operator = "Equal" }) =>
      operator === "Equal" || operator === "Exists" ? [] : `toleration operator ${operator}`,
    ),
    ...(terms.every((term) => namespacesOf(term, namespace)) ? [] : ["pod affinity by namespace labels"]),
  ];
}
