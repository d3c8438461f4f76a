import { DRAIN_ANNOTATIONS, type Labels, type Owner, type Pod } from "../../../engine/model/cluster.ts";
import { SAVED_CLAIMS_ANNOTATION } from "../drain/replace-claims.ts";
import { POD_TEMPLATE_HASH_LABEL, releaseRecordOf } from "../drain/released-pods.ts";
import type { RawPod, RawPodSpec, RawPodStatus } from "../api-types.ts";
import { hostDirectoriesOf, usesHost } from "./host-paths.ts";
import { lifecycleOf } from "./lifecycle.ts";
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
    wasCreatedBound: wasCreatedBound(metadata),
    isGated: isGated(spec),
    createdAt,
    deletionDeadline: deletionTimestamp ? Date.parse(deletionTimestamp) : undefined,
    finalizers,
    mirror,
    owner,
    revision: release?.hash ?? revisionOf(labels),
    releasedFor: release?.pool,
    isReplacingClaims: SAVED_CLAIMS_ANNOTATION in annotations,
    ordinal: ordinalOf(name, owner),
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

const isGated = ({ schedulingGates = [] }: Partial<RawPodSpec>): boolean => schedulingGates.length > 0;

const revisionOf = (labels: Labels): string | undefined =>
  labels[POD_TEMPLATE_HASH_LABEL] ?? labels["controller-revision-hash"];

function ordinalOf(name: string, owner: Owner | undefined): number | undefined {
  if (owner?.kind !== "StatefulSet") return undefined;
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

/**
 * The scheduler's binding leaves no trace in `managedFields`, so `nodeName` is listed there only if the pod's creator
 * set it. See `BindingREST` in https://github.com/kubernetes/kubernetes/blob/master/pkg/registry/core/pod/storage/storage.go
 */
const wasCreatedBound = ({ managedFields = [] }: RawPod["metadata"]): boolean =>
  managedFields.some(
    ({ fieldsV1 }) => "f:nodeName" in ((fieldsV1 as Record<string, object> | undefined)?.["f:spec"] ?? {}),
  );

type Storage = Pick<Pod, "claims" | "ephemeralClaims" | "emptyDirs" | "hostDirectories" | "usesHost">;

function storageOf(podName: string, spec: Partial<RawPodSpec>, owner: Owner | undefined): Storage {
  const { volumes = [] } = spec;
  return {
    claims: volumes.flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? []),
    ephemeralClaims: volumes.filter(({ ephemeral }) => ephemeral).map(({ name }) => `${podName}-${name}`),
    emptyDirs: volumes.filter(({ emptyDir }) => emptyDir && !emptyDir.medium).map(({ name }) => name),
    hostDirectories: hostDirectoriesOf(spec, owner),
    usesHost: usesHost(spec),
  };
}
