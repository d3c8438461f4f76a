import type * as k8s from "@kubernetes/client-node";

/** One of the official client's model classes as it is on the wire: plain objects, with strings for dates. */
export type Wire<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Wire<T[K]> } : T;

interface Models {
  ConfigMap: k8s.V1ConfigMap;
  CSINode: k8s.V1CSINode;
  DaemonSet: k8s.V1DaemonSet;
  Deployment: k8s.V1Deployment;
  Event: k8s.CoreV1Event;
  Job: k8s.V1Job;
  Lease: k8s.V1Lease;
  Namespace: k8s.V1Namespace;
  Node: k8s.V1Node;
  PersistentVolume: k8s.V1PersistentVolume;
  PersistentVolumeClaim: k8s.V1PersistentVolumeClaim;
  Pod: k8s.V1Pod;
  PodDisruptionBudget: k8s.V1PodDisruptionBudget;
  Service: k8s.V1Service;
  StatefulSet: k8s.V1StatefulSet;
  VolumeAttachment: k8s.V1VolumeAttachment;
}

const KINDS = {
  ClusterRole: ["rbac.authorization.k8s.io/v1", "clusterroles"],
  ClusterRoleBinding: ["rbac.authorization.k8s.io/v1", "clusterrolebindings"],
  ConfigMap: ["v1", "configmaps"],
  ControllerRevision: ["apps/v1", "controllerrevisions"],
  CronJob: ["batch/v1", "cronjobs"],
  CSIDriver: ["storage.k8s.io/v1", "csidrivers"],
  CSINode: ["storage.k8s.io/v1", "csinodes"],
  CustomResourceDefinition: ["apiextensions.k8s.io/v1", "customresourcedefinitions"],
  DaemonSet: ["apps/v1", "daemonsets"],
  Deployment: ["apps/v1", "deployments"],
  Event: ["v1", "events"],
  HorizontalPodAutoscaler: ["autoscaling/v2", "horizontalpodautoscalers"],
  Job: ["batch/v1", "jobs"],
  Lease: ["coordination.k8s.io/v1", "leases"],
  MutatingWebhookConfiguration: ["admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations"],
  Namespace: ["v1", "namespaces"],
  Node: ["v1", "nodes"],
  PersistentVolume: ["v1", "persistentvolumes"],
  PersistentVolumeClaim: ["v1", "persistentvolumeclaims"],
  Pod: ["v1", "pods"],
  PodDisruptionBudget: ["policy/v1", "poddisruptionbudgets"],
  PriorityClass: ["scheduling.k8s.io/v1", "priorityclasses"],
  ReplicaSet: ["apps/v1", "replicasets"],
  ResourceQuota: ["v1", "resourcequotas"],
  Role: ["rbac.authorization.k8s.io/v1", "roles"],
  RoleBinding: ["rbac.authorization.k8s.io/v1", "rolebindings"],
  Secret: ["v1", "secrets"],
  Service: ["v1", "services"],
  ServiceAccount: ["v1", "serviceaccounts"],
  StatefulSet: ["apps/v1", "statefulsets"],
  StorageClass: ["storage.k8s.io/v1", "storageclasses"],
  ValidatingWebhookConfiguration: ["admissionregistration.k8s.io/v1", "validatingwebhookconfigurations"],
  VolumeAttachment: ["storage.k8s.io/v1", "volumeattachments"],
} as const;

export type Kind = keyof typeof KINDS;

export interface Ref {
  readonly name: string;
  readonly namespace?: string;
}

export interface Stored {
  metadata: Wire<k8s.V1ObjectMeta> & { name: string; uid: string; resourceVersion: string };
}

/** An object as the API server returns it. */
export type Resource<K extends Kind> = (K extends keyof Models ? Wire<Models[K]> : unknown) & Stored;
export type Pod = Resource<"Pod">;
export type Node = Resource<"Node">;

/** An object to send. Its apiVersion follows from its kind. */
export interface Manifest<K extends Kind = Kind> {
  readonly kind: K;
  readonly metadata: Wire<k8s.V1ObjectMeta> & Ref;
  readonly [field: string]: unknown;
}

export const apiVersionOf = (kind: Kind): string => KINDS[kind][0];

export function pathOf(kind: Kind, { name, namespace }: Partial<Ref> = {}, subresource?: string): string {
  const [version, plural] = KINDS[kind];
  const parts = [version === "v1" ? "api" : "apis", version, namespace && `namespaces/${namespace}`, plural, name];
  return `/${[...parts, subresource].filter(Boolean).join("/")}`;
}

/** `namespace/name`, or the name alone for an object with no namespace. */
export const idOf = ({ name, namespace }: Ref): string => (namespace ? `${namespace}/${name}` : name);

/** Whether a pod or a Node has the condition Ready. */
export const isReady = (object: Pod | Node): boolean =>
  object.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false;

/** Whether a pod is Ready and not on its way out. */
export const isServing = (pod: Pod): boolean => isReady(pod) && !pod.metadata.deletionTimestamp;

export const isFinished = (pod: Pod): boolean => pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";

export const controllerOf = (pod: Pod): Wire<k8s.V1OwnerReference> | undefined =>
  pod.metadata.ownerReferences?.find((owner) => owner.controller);

export const isDaemon = (pod: Pod): boolean => controllerOf(pod)?.kind === "DaemonSet";

export const claimsOf = (pod: Pod): Ref[] =>
  (pod.spec?.volumes ?? []).flatMap(({ persistentVolumeClaim: claim }) =>
    claim ? [{ name: claim.claimName, namespace: pod.metadata.namespace }] : [],
  );

/** Whether a Node is Ready and no longer has the not-ready or unreachable taints. */
export const isUsable = (node: Node): boolean =>
  isReady(node) && !node.spec?.taints?.some(({ key }) => /^node\.kubernetes\.io\/(not-ready|unreachable)$/.test(key));
