import type {
  HostPort,
  Labels,
  SchedulingConstraints,
  PodTerm,
  TopologySpread,
  TaintEffect,
  Toleration,
} from "../../../engine/model/cluster.ts";
import { selectorOf } from "../../../engine/model/selectors.ts";
import type { RawPodSpec, RawPodStatus, RawPodTerm, RawSpread, RawToleration } from "../api-types.ts";
import { isSidecar, requestsOf } from "./resource-requests.ts";
import { pickLabels, transformNodeTerms, transformSelector } from "./selectors.ts";

type Spec = Partial<RawPodSpec>;

export interface PodSource {
  readonly namespace: string;
  readonly labels: Labels;
  readonly spec: Spec;
  readonly status?: RawPodStatus;
}

const NAMESPACE_NAME = "kubernetes.io/metadata.name";

// The references are weak, so that an agent that runs for months does not keep the constraints of every pod it has
// seen.
const interned = new Map<string, WeakRef<SchedulingConstraints>>();
const collected = new FinalizationRegistry<string>((key) => {
  if (!interned.get(key)?.deref()) interned.delete(key);
});

/** Equal constraints give the same object, because the scheduling model caches its results by object identity. */
export function schedulingConstraintsOf(source: PodSource): SchedulingConstraints {
  const constraints = readConstraints(source);
  const key = JSON.stringify(constraints);
  const known = interned.get(key)?.deref();
  if (known) return known;
  interned.set(key, new WeakRef(constraints));
  collected.register(constraints, key);
  return constraints;
}

const affinityTermsOf = (spec: Spec): RawPodTerm[] =>
  spec.affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];

const antiAffinityTermsOf = (spec: Spec): RawPodTerm[] =>
  spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];

function readConstraints({ namespace, labels, spec, status }: PodSource): SchedulingConstraints {
  // A rule that we do not model must never rule out a node, so it is read in the way that forbids least.
  const termOf = (term: RawPodTerm, otherwise: PodTerm["namespaces"]): PodTerm => ({
    selector: transformSelector(term.labelSelector),
    namespaces: namespacesOf(term, namespace) ?? otherwise,
    topologyKey: term.topologyKey,
  });
  return {
    requests: requestsOf(spec, status),
    nodeSelector: selectorOf(spec.nodeSelector ?? {}),
    nodeAffinity: transformNodeTerms(spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution),
    tolerations: (spec.tolerations ?? []).map(tolerationOf),
    hostPorts: hostPortsOf(spec),
    affinity: affinityTermsOf(spec).map((term) => termOf(term, "all")),
    antiAffinity: antiAffinityTermsOf(spec).map((term) => termOf(term, term.namespaces ?? [])),
    spread: (spec.topologySpreadConstraints ?? [])
      .filter(({ whenUnsatisfiable }) => whenUnsatisfiable === "DoNotSchedule")
      .map((constraint) => spreadOf(constraint, labels)),
    priority: spec.priority ?? 0,
    preempts: spec.preemptionPolicy !== "Never",
    unmodelled: unmodelledOf(spec, namespace),
  };
}

/** Returns undefined if the term selects namespaces by their labels, because namespaces are not watched. */
function namespacesOf(
  { namespaces = [], namespaceSelector }: RawPodTerm,
  own: string,
): PodTerm["namespaces"] | undefined {
  const selector = transformSelector(namespaceSelector);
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

function spreadOf(constraint: RawSpread, labels: Labels): TopologySpread {
  const { matchLabelKeys = [], topologyKey, maxSkew, minDomains = 1 } = constraint;
  const written = transformSelector(constraint.labelSelector);
  // From Kubernetes 1.34, the API server has already merged `matchLabelKeys` into the selector.
  const isUnfolded = (key: string): boolean =>
    matchLabelKeys.includes(key) && !written?.some((each) => each.key === key);
  return {
    selector: written && [...written, ...selectorOf(pickLabels(labels, isUnfolded))],
    topologyKey,
    maxSkew,
    minDomains,
    honoursNodeAffinity: constraint.nodeAffinityPolicy !== "Ignore",
    honoursTaints: constraint.nodeTaintsPolicy === "Honor",
  };
}

function unmodelledOf(spec: Spec, namespace: string): string[] {
  const { schedulerName = "default-scheduler", resourceClaims = [], tolerations = [] } = spec;
  const terms = [...affinityTermsOf(spec), ...antiAffinityTermsOf(spec)];
  return [
    ...(schedulerName === "default-scheduler" ? [] : [`scheduler ${schedulerName}`]),
    ...resourceClaims.map(({ name }) => `resource claim ${name}`),
    ...tolerations.flatMap(({ operator = "Equal" }) =>
      operator === "Equal" || operator === "Exists" ? [] : `toleration operator ${operator}`,
    ),
    ...(terms.every((term) => namespacesOf(term, namespace)) ? [] : ["pod affinity by namespace labels"]),
  ];
}
