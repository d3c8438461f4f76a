/**
 * The model types of @kubernetes/client-node, as the API server sends them: times are text, and metadata is filled in.
 */
import type * as k8s from "@kubernetes/client-node";

export type Wire<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Wire<T[K]> } : T;

export interface RawObject {
  readonly metadata: Wire<k8s.V1ObjectMeta> & { name: string; uid: string; resourceVersion: string };
}

type ClusterWide<T> = Omit<Wire<T>, "metadata"> & RawObject;
type Namespaced<T> = ClusterWide<T> & { readonly metadata: { namespace: string } };

/** The reply to a typed call. Do not read `metadata.namespace` from a cluster-wide object such as a Node. */
export type RawReply<Model> = Namespaced<Model>;

export type RawAttachment = ClusterWide<k8s.V1VolumeAttachment>;
export type RawAutoscaler = Namespaced<k8s.V2HorizontalPodAutoscaler>;
export type RawBudget = Namespaced<k8s.V1PodDisruptionBudget>;
export type RawClaim = Namespaced<k8s.V1PersistentVolumeClaim>;
export type RawConfigMap = Namespaced<k8s.V1ConfigMap>;
export type RawCsiNode = ClusterWide<k8s.V1CSINode>;
export type RawDaemonSet = Namespaced<k8s.V1DaemonSet>;
export type RawDeployment = Namespaced<k8s.V1Deployment>;
export type RawEvent = Namespaced<k8s.CoreV1Event>;
export type RawJob = Namespaced<k8s.V1Job>;
export type RawLease = Namespaced<k8s.V1Lease>;
export type RawNode = ClusterWide<k8s.V1Node>;
export type RawPod = Namespaced<k8s.V1Pod>;
export type RawService = Namespaced<k8s.V1Service>;
export type RawStatefulSet = Namespaced<k8s.V1StatefulSet>;
export type RawVolume = ClusterWide<k8s.V1PersistentVolume>;
export type RawWebhooks = ClusterWide<k8s.V1ValidatingWebhookConfiguration>;

export type RawContainer = Wire<k8s.V1Container>;
export type RawHostPath = Wire<k8s.V1HostPathVolumeSource>;
export type RawLabelSelector = Wire<k8s.V1LabelSelector>;
export type RawNodeSelector = Wire<k8s.V1NodeSelector>;
export type RawPodSpec = Wire<k8s.V1PodSpec>;
export type RawPodStatus = Wire<k8s.V1PodStatus>;
export type RawPodTerm = Wire<k8s.V1PodAffinityTerm>;
export type RawRule = Wire<k8s.V1RuleWithOperations>;
export type RawSpread = Wire<k8s.V1TopologySpreadConstraint>;
export type RawToleration = Wire<k8s.V1Toleration>;
