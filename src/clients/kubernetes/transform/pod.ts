import { DRAIN_ANNOTATIONS, type Labels, type Owner, type Pod } from "../../../engine/model/cluster.ts";
import { SAVED_CLAIMS_ANNOTATION } from "../drain/replace-claims.ts";
import { POD_TEMPLATE_HASH_LABEL, releaseRecordOf } from "../drain/released-pods.ts";
import type { RawPod, RawPodSpec, RawPodStatus } from "../api-types.ts";
import { hostDirectoriesOf } from "./host-paths.ts";
import { isSidecar } from "./resource-requests.ts";
import { schedulingConstraintsOf } from "./scheduling-constraints.ts";
import { pickLabels } from "./selectors.ts";

const KEPT_ANNOTATIONS = new Set<string>(Object.values(DRAIN_ANNOTATIONS));
const BUILT_IN_OWNERS = new Set([
  "Deployment.apps",
  "StatefulSet.apps",
  "DaemonSet.apps",
  "ReplicaSet.apps",
  "ReplicationController.core",
  "Job.batch",
]);

export function transformPod(raw: RawPod): Pod {
  const { metadata, status = {} } = raw;
  const { uid, namespace, name, labels = {}, annotations = {}, finalizers = [], deletionTimestamp } = metadata;
  const spec: Partial<RawPodSpec> = raw.spec ?? {};
  const createdAt = Date.parse(metadata.creationTimestamp ?? "");
  const mirror = "kubernetes.io/config.mirror" in annotations;
  const release = releaseRecordOf(raw);
  const owner = mirror ? undefined : ownerOf(metadata, release?.deployment);
  return {
    uid,
    namespace,
    name,
    labels,
    annotations: pickLabels(annotations, (key) => KEPT_ANNOTATIONS.has(key)),
    nodeName: spec.nodeName,
    createdAt,
    deletionDeadline: deletionTimestamp ? Date.parse(deletionTimestamp) : undefined,
    finalizers,
    mirror,
    owner,
    revision: release?.hash ?? revisionOf(labels),
    releasedFor: release?.pool,
    isReplacingClaims: SAVED_CLAIMS_ANNOTATION in annotations,
    ordinal: owner?.kind === "StatefulSet" ? ordinalOf(name) : undefined,
    constraints: schedulingConstraintsOf({ namespace, labels, spec, status }),
    ...healthOf(status, createdAt),
    ...lifecycleOf(spec, status),
    ...storageOf(name, spec, owner),
  };
}

function ownerOf({ namespace, labels, ownerReferences }: RawPod["metadata"], releasedBy?: string): Owner | undefined {
  if (releasedBy !== undefined) return { kind: "Deployment", id: `Deployment ${namespace}/${releasedBy}` };
  const controller = ownerReferences?.find((reference) => reference.controller);
  if (!controller) return undefined;
  const { apiVersion, kind, name } = controller;
  const qualified = `${kind}.${/^(.+)\//.exec(apiVersion)?.[1] ?? "core"}`;
  if (!BUILT_IN_OWNERS.has(qualified)) return { kind: "Custom", id: `${qualified} ${namespace}/${name}` };
  // A Deployment names each ReplicaSet after itself and this hash, which saves watching ReplicaSets.
  const hash = labels?.[POD_TEMPLATE_HASH_LABEL];
  if (kind === "ReplicaSet" && hash && name.endsWith(`-${hash}`)) {
    return { kind: "Deployment", id: `Deployment ${namespace}/${name.slice(0, -hash.length - 1)}` };
  }
  return { kind: kind as Owner["kind"], id: `${kind} ${namespace}/${name}` };
}

const revisionOf = (labels: Labels): string | undefined =>
  labels[POD_TEMPLATE_HASH_LABEL] ?? labels["controller-revision-hash"];

function ordinalOf(name: string): number | undefined {
  const digits = /-(\d+)$/.exec(name)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

type Health = Pick<Pod, "phase" | "ready" | "readyChangedAt" | "restarts" | "unschedulable" | "notRunningReason">;

function healthOf(status: RawPodStatus, createdAt: number): Health {
  const { phase = "Pending", conditions = [], initContainerStatuses = [], containerStatuses = [] } = status;
  const containers = [...initContainerStatuses, ...containerStatuses];
  const readiness = conditions.find(({ type }) => type === "Ready");
  const unscheduled = conditions.find(({ type, status: holds }) => type === "PodScheduled" && holds === "False");
  const ready = readiness?.status === "True";
  const reasons = [
    unscheduled?.message,
    status.reason,
    ...containers.map(({ state }) => (state?.terminated?.exitCode ? state.terminated : state?.waiting)?.reason),
  ];
  return {
    phase: phase as Pod["phase"],
    ready,
    readyChangedAt: Date.parse(readiness?.lastTransitionTime ?? "") || createdAt,
    restarts: containers.reduce((sum, { restartCount }) => sum + restartCount, 0),
    unschedulable: unscheduled?.reason === "Unschedulable",
    notRunningReason: ready ? undefined : reasons.find(Boolean),
  };
}

type Lifecycle = Pick<Pod, "restartPolicy" | "hasStarted" | "hasFinishedContainer" | "hasReadinessProbe">;

function lifecycleOf(spec: Partial<RawPodSpec>, status: RawPodStatus): Lifecycle {
  const { restartPolicy = "Always", containers = [], initContainers = [] } = spec;
  const { initContainerStatuses = [], containerStatuses = [] } = status;
  const hasFinished = containerStatuses.some(({ name, state }) => {
    if (!state?.terminated) return false;
    // From Kubernetes 1.34, a container can have a restart policy of its own.
    const policy = containers.find((container) => container.name === name)?.restartPolicy ?? restartPolicy;
    return policy === "Never" || (policy === "OnFailure" && state.terminated.exitCode === 0);
  });
  return {
    restartPolicy: restartPolicy as Pod["restartPolicy"],
    hasStarted:
      status.phase === "Running" ||
      [...initContainerStatuses, ...containerStatuses].some(
        ({ state, lastState }) => (state?.running ?? state?.terminated ?? lastState?.terminated) !== undefined,
      ),
    hasFinishedContainer: hasFinished && containerStatuses.some(({ state }) => state?.running),
    hasReadinessProbe: [...initContainers.filter(isSidecar), ...containers].some((each) => each.readinessProbe),
  };
}

type Storage = Pick<Pod, "claims" | "ephemeralClaims" | "emptyDirs" | "hostDirectories">;

function storageOf(podName: string, spec: Partial<RawPodSpec>, owner: Owner | undefined): Storage {
  const { volumes = [] } = spec;
  return {
    claims: volumes.flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? []),
    ephemeralClaims: volumes.filter(({ ephemeral }) => ephemeral).map(({ name }) => `${podName}-${name}`),
    emptyDirs: volumes.filter(({ emptyDir }) => emptyDir && !emptyDir.medium).map(({ name }) => name),
    hostDirectories: hostDirectoriesOf(spec, owner),
  };
}
