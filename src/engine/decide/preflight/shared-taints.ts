/**
 * A taint that every node of a pool has keeps other pods off the pool, so new nodes need it whether or not a config
 * names it.
 */
import { hasSameKeyAndEffect, isSameTaint } from "../../model/node-state.ts";
import type { Node, Taint } from "../../model/cluster.ts";
import { isConditionTaint } from "../../model/well-known.ts";

/** The keys of taints that describe the present state of one node. Whatever set them also takes them off. */
const MANAGED_KEYS = [
  /^node-rollout\//,
  // https://kubernetes.io/docs/reference/labels-annotations-taints/
  /^node\.cloudprovider\.kubernetes\.io\//,
  // https://cluster-api.sigs.k8s.io/reference/api/labels-and-annotations
  /^node\.cluster\.x-k8s\.io\//,
  // https://github.com/kubernetes/autoscaler/blob/master/cluster-autoscaler/utils/taints/taints.go
  /ClusterAutoscaler$|(^|\.)cluster-autoscaler\.kubernetes\.io\//,
  // https://karpenter.sh/docs/concepts/disruption/
  /^karpenter\.sh\//,
  // https://kubernetes-sigs.github.io/node-feature-discovery/stable/usage/customization-guide.html
  /(^|\.)feature\.node\.kubernetes\.io\//,
  // https://github.com/kubernetes-sigs/node-readiness-controller
  /^readiness\.k8s\.io\//,
  // Start-up taints of network and storage agents, such as https://docs.cilium.io/en/stable/installation/taints/
  /\/(agent-not-ready|uninitialized)$/,
  // https://kured.dev/docs/configuration/
  /kured-node-reboot$/,
  // https://github.com/medik8s/node-maintenance-operator
  /^medik8s\.io\//,
];

/**
 * Returns the taints that all of these nodes have, apart from the `known` ones and those that other software manages.
 */
export function sharedTaints(nodes: readonly Node[], known: readonly Taint[]): Taint[] {
  return (nodes[0]?.taints ?? [])
    .filter((taint) => !isConditionTaint(taint) && !MANAGED_KEYS.some((pattern) => pattern.test(taint.key)))
    .filter((taint) => !known.some((other) => hasSameKeyAndEffect(taint, other)))
    .filter((taint) => nodes.every(({ taints }) => taints.some((other) => isSameTaint(taint, other))))
    .map(({ key, value, effect }) => (value ? { key, value, effect } : { key, effect }));
}
