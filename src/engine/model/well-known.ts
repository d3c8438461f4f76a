/** The labels, annotations and taints that Kubernetes and its distributions put on nodes and pods. */
import type { Node, Pod, Taint } from "./cluster.ts";

/** https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/api/core/v1/well_known_labels.go */
export const HOSTNAME_LABEL = "kubernetes.io/hostname";

/**
 * This label keeps a node out of the load balancers of Services:
 * https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/api/core/v1/well_known_labels.go
 */
export const EXCLUSION_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers";

/**
 * A kubelet may not set labels with this prefix, so they come from the driver or from a person:
 * https://kubernetes.io/docs/reference/access-authn-authz/admission-controllers/#noderestriction
 */
export const ROLE_PREFIX = "node-role.kubernetes.io/";

/**
 * The cluster autoscaler does not remove a Node that has this annotation:
 * https://github.com/kubernetes/autoscaler/blob/master/cluster-autoscaler/FAQ.md
 */
export const NO_SCALE_DOWN = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

/**
 * Kubernetes adds this taint to a cordoned node:
 * https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/api/core/v1/well_known_taints.go
 */
export const CORDON_TAINT: Taint = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };

/**
 * This taint lets Kubernetes delete the pods and detach the volumes of a node that is powered off:
 * https://kubernetes.io/docs/concepts/cluster-administration/node-shutdown/#non-graceful-node-shutdown
 */
export const OUT_OF_SERVICE_TAINT: Taint = {
  key: "node.kubernetes.io/out-of-service",
  value: "nodeshutdown",
  effect: "NoExecute",
};

/**
 * A cloud controller adds this taint to a node that is not Ready, if the cloud says that its server is off:
 * https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/cloud-provider/api/well_known_taints.go
 */
export const isShutDown = ({ unreachable, taints }: Node): boolean =>
  unreachable && taints.some(({ key }) => key === "node.cloudprovider.kubernetes.io/shutdown");

/**
 * Cluster API puts these on the Node of each Machine:
 * https://cluster-api.sigs.k8s.io/reference/api/labels-and-annotations
 */
export const CLUSTER_API_ANNOTATIONS = ["cluster.x-k8s.io/cluster-namespace", "cluster.x-k8s.io/cluster-name"];

/** Returns the `namespace/name` of the Cluster that a Node belongs to. */
export function clusterApiClusterOf({ annotations }: Pick<Node, "annotations">): string | undefined {
  const parts = CLUSTER_API_ANNOTATIONS.map((key) => annotations[key]);
  return parts.includes(undefined) ? undefined : parts.join("/");
}

const CONTROL_PLANE_LABELS = [
  // kubeadm sets the first, and set the second before 1.24:
  // https://kubernetes.io/docs/reference/labels-annotations-taints/
  "node-role.kubernetes.io/control-plane",
  "node-role.kubernetes.io/master",
  // RKE sets these two: https://github.com/rancher/rke/blob/master/cluster/hosts.go
  "node-role.kubernetes.io/controlplane",
  "node-role.kubernetes.io/etcd",
];

export const isControlPlane = ({ labels }: Node): boolean =>
  CONTROL_PLANE_LABELS.some((key) => Object.hasOwn(labels, key));

/**
 * Kubernetes reflects a node's state in these taints. Any other key under its prefix is somebody's own, and may last:
 * https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/api/core/v1/well_known_taints.go
 */
const CONDITION_TAINT_KEY =
  /^node\.kubernetes\.io\/(not-ready|unreachable|unschedulable|(memory|disk|pid)-pressure|network-unavailable|out-of-service)$/;

export const isConditionTaint = ({ key }: Taint): boolean => CONDITION_TAINT_KEY.test(key);

const STARTUP_TAINT_KEYS = [
  CONDITION_TAINT_KEY,
  // A cloud controller removes this one once it has initialized the node:
  // https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/cloud-provider/api/well_known_taints.go
  /\/uninitialized$/,
  // Network and storage agents remove this one once they run: https://docs.cilium.io/en/stable/installation/taints/
  /\/agent-not-ready$/,
];

/** Whether the taint says that the node cannot take pods yet. A cordon is somebody's choice, so it does not count. */
export const isStartupTaint = ({ key, effect }: Taint): boolean =>
  effect !== "PreferNoSchedule" && key !== CORDON_TAINT.key && STARTUP_TAINT_KEYS.some((pattern) => pattern.test(key));

/**
 * Kubernetes' own controllers add these labels to the pods that they make from a template:
 * https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/api/apps/v1/types.go
 */
export const isControllerLabel = (key: string): boolean =>
  /^(pod-template-hash|controller-revision-hash|(statefulset|apps)\.kubernetes\.io\/.+)$/.test(key);

/**
 * KubeVirt runs each virtual machine in such a pod, which leaves its node only when it is evicted:
 * https://github.com/kubevirt/kubevirt/blob/main/pkg/virt-api/webhooks/validating-webhook/admitters/pod-eviction-admitter.go
 */
export const isVirtualMachine = ({ labels }: Pod): boolean => labels["kubevirt.io"] === "virt-launcher";
