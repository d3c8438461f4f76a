import type { Budget, Workload } from "../../../engine/model/cluster.ts";
import { surgedFor } from "../drain/surge-record.ts";
import type { RawBudget, RawDaemonSet, RawDeployment, RawStatefulSet, RawToleration } from "../api-types.ts";
import { needsOf } from "./scheduling-constraints.ts";
import { trimSelector } from "./selectors.ts";

type RawWorkload = RawDeployment | RawStatefulSet | RawDaemonSet;

function workloadOf(kind: Workload["kind"], raw: RawWorkload, specific: Partial<Workload>): Workload | undefined {
  const { namespace, name, deletionTimestamp, ownerReferences = [] } = raw.metadata;
  if (deletionTimestamp) return undefined;
  return {
    id: `${kind} ${namespace}/${name}`,
    kind,
    namespace,
    name,
    replicas: 0,
    ordered: false,
    exclusive: false,
    operated: ownerReferences.some(({ controller }) => controller),
    pinnedTo: raw.spec?.template.spec?.nodeName,
    daemonNeeds: undefined,
    surgedFor: undefined,
    trouble: undefined,
    ...specific,
  };
}

export function trimDeployment(raw: RawDeployment): Workload | undefined {
  const { replicas = 1, strategy } = raw.spec ?? {};
  const failure = raw.status?.conditions?.find(({ type, status }) => type === "ReplicaFailure" && status === "True");
  return workloadOf("Deployment", raw, {
    replicas,
    exclusive: strategy?.type === "Recreate" || /^0+%?$/.test(String(strategy?.rollingUpdate?.maxSurge)),
    surgedFor: surgedFor(raw),
    trouble: failure?.message,
  });
}

export const trimStatefulSet = (raw: RawStatefulSet): Workload | undefined =>
  workloadOf("StatefulSet", raw, {
    replicas: raw.spec?.replicas ?? 1,
    ordered: raw.spec?.podManagementPolicy !== "Parallel",
  });

const tolerating = (effect: string, ...conditions: string[]): RawToleration[] =>
  conditions.map((condition) => ({ key: `node.kubernetes.io/${condition}`, operator: "Exists", effect }));

export function trimDaemonSet(raw: RawDaemonSet): Workload | undefined {
  const { metadata, spec } = raw.spec?.template ?? {};
  const tolerations = [
    ...(spec?.tolerations ?? []),
    ...tolerating("NoExecute", "not-ready", "unreachable"),
    ...tolerating("NoSchedule", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"),
    ...(spec?.hostNetwork ? tolerating("NoSchedule", "network-unavailable") : []),
  ];
  const source = { namespace: raw.metadata.namespace, labels: metadata?.labels ?? {}, spec: { ...spec, tolerations } };
  return workloadOf("DaemonSet", raw, { daemonNeeds: needsOf(source) });
}

const UNCOUNTED = { disruptionsAllowed: 0, currentHealthy: 0, desiredHealthy: 0, expectedPods: 0 };

export function trimBudget({ metadata, spec = {}, status = UNCOUNTED }: RawBudget): Budget {
  const { namespace, name, resourceVersion, generation = 1, ownerReferences = [] } = metadata;
  const counts = { ...UNCOUNTED, ...status };
  return {
    id: `${namespace}/${name}`,
    namespace,
    resourceVersion,
    selector: trimSelector(spec.selector),
    minAvailable: spec.minAvailable,
    maxUnavailable: spec.maxUnavailable,
    alwaysAllowsUnhealthy: spec.unhealthyPodEvictionPolicy === "AlwaysAllow",
    operated: ownerReferences.length > 0,
    observed: (status.observedGeneration ?? 0) >= generation,
    allowed: counts.disruptionsAllowed,
    healthy: counts.currentHealthy,
    required: counts.desiredHealthy,
    expected: counts.expectedPods,
    disrupted: Object.keys(status.disruptedPods ?? {}),
  };
}
