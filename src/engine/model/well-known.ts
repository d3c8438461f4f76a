/** The labels and taints that Kubernetes and its distributions put on nodes. */
import { CORDON_TAINT, type Node, type Taint } from "./cluster.ts";

/**
 * This taint lets Kubernetes delete the pods and detach the volumes of a node that is powered off:
 * https://kubernetes.io/docs/concepts/cluster-administration/node-shutdown/#non-graceful-node-shutdown
 */
export const OUT_OF_SERVICE_TAINT: Taint = {
  key: "node.kubernetes.io/out-of-service",
  value: "nodeshutdown",
  effect: "NoExecute",
};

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

const STARTUP_TAINT_KEYS = [
  // Kubernetes mirrors a node's conditions in these, such as not-ready and network-unavailable:
  // https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/api/core/v1/well_known_taints.go
  /^node\.kubernetes\.io\//,
  // A cloud controller removes this one once it has initialized the node:
  // https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/cloud-provider/api/well_known_taints.go
  /\/uninitialized$/,
  // Network and storage agents remove this one once they run: https://docs.cilium.io/en/stable/installation/taints/
  /\/agent-not-ready$/,
];

/** Whether the taint says that the node cannot take pods yet. A cordon is somebody's choice, so it does not count. */
export const isStartupTaint = ({ key, effect }: Taint): boolean =>
  effect !== "PreferNoSchedule" && key !== CORDON_TAINT.key && STARTUP_TAINT_KEYS.some((pattern) => pattern.test(key));
