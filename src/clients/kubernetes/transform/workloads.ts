import type { DisruptionBudget, Workload } from "../../../engine/model/cluster.ts";
import { surgedFor } from "../drain/surge-record.ts";
import type { RawBudget, RawDaemonSet, RawDeployment, RawStatefulSet, RawToleration } from "../api-types.ts";
import { schedulingConstraintsOf } from "./scheduling-constraints.ts";
import { transformSelector } from "./selectors.ts";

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
    neverSurges: false,
    operatorManaged: ownerReferences.some(({ controller }) => controller),
    templateLabels: raw.spec?.template.metadata?.labels,
    pinnedTo: raw.spec?.template.spec?.nodeName,
    daemonConstraints: undefined,
    surgedFor: undefined,
    createError: undefined,
    ...specific,
  };
}

export function transformDeployment(raw: RawDeployment): Workload | undefined {
  const { replicas = 1, strategy } = raw.spec ?? {};
  const failure = raw.status?.conditions?.find(({ type, status }) => type === "ReplicaFailure" && status === "True");
  return workloadOf("Deployment", raw, {
    replicas,
    neverSurges: strategy?.type === "Recreate" || /^0+%?$/.test(String(strategy?.rollingUpdate?.maxSurge)),
    surgedFor: surgedFor(raw),
    createError: failure?.message,
  });
}

export const transformStatefulSet = (raw: RawStatefulSet): Workload | undefined =>
  workloadOf("StatefulSet", raw, {
    replicas: raw.spec?.replicas ?? 1,
    ordered: raw.spec?.podManagementPolicy !== "Parallel",
  });

const tolerating = (effect: string, ...conditions: string[]): RawToleration[] =>
  conditions.map((condition) => ({ key: `node.kubernetes.io/${condition}`, operator: "Exists", effect }));

/**
 * The DaemonSet controller adds tolerations to each pod that the template does not show:
 * https://github.com/kubernetes/kubernetes/blob/master/pkg/controller/daemon/util/daemonset_util.go
 */
export function transformDaemonSet(raw: RawDaemonSet): Workload | undefined {
  const { metadata, spec } = raw.spec?.template ?? {};
  const tolerations = [
    ...(spec?.tolerations ?? []),
    ...tolerating("NoExecute", "not-ready", "unreachable"),
    ...tolerating("NoSchedule", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"),
    ...(spec?.hostNetwork ? tolerating("NoSchedule", "network-unavailable") : []),
  ];
  const source = { namespace: raw.metadata.namespace, labels: metadata?.labels ?? {}, spec: { ...spec, tolerations } };
  return workloadOf("DaemonSet", raw, { daemonConstraints: schedulingConstraintsOf(source) });
}

const EMPTY_BUDGET_STATUS = { disruptionsAllowed: 0, currentHealthy: 0, desiredHealthy: 0, expectedPods: 0 };

export function transformBudget({ metadata, spec = {}, status = EMPTY_BUDGET_STATUS }: RawBudget): DisruptionBudget {
  const { namespace, name, resourceVersion, generation = 1, ownerReferences = [] } = metadata;
  const counts = { ...EMPTY_BUDGET_STATUS, ...status };
  const syncFailure = status.conditions?.find(
    ({ type, reason }) => type === "DisruptionAllowed" && reason === "SyncFailed",
  );
  return {
    id: `${namespace}/${name}`,
    namespace,
    resourceVersion,
    selector: transformSelector(spec.selector),
    minAvailable: spec.minAvailable,
    maxUnavailable: spec.maxUnavailable,
    alwaysAllowsUnhealthy: spec.unhealthyPodEvictionPolicy === "AlwaysAllow",
    operatorManaged: ownerReferences.length > 0,
    observed: (status.observedGeneration ?? 0) >= generation,
    syncError: syncFailure && (syncFailure.message || syncFailure.reason),
    allowed: counts.disruptionsAllowed,
    healthy: counts.currentHealthy,
    required: counts.desiredHealthy,
    expected: counts.expectedPods,
    disrupted: Object.keys(status.disruptedPods ?? {}),
  };
}
