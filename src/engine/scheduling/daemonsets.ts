import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Node, Taint, Workload } from "../model/cluster.ts";
import { untoleratedTaint, selectsNode } from "../model/selectors.ts";
import { isConditionTaint } from "../model/well-known.ts";

const isTemporary = (taint: Taint): boolean =>
  isConditionTaint(taint) ||
  taint.key.startsWith("node-rollout/") ||
  taint.key === "node.cloudprovider.kubernetes.io/uninitialized";

/** Tells whether a DaemonSet should run on a node once the node's startup taints and ours are gone. */
export function isExpectedOn(node: Node, { daemonConstraints, pinnedTo = node.name }: Workload): boolean {
  if (!daemonConstraints || pinnedTo !== node.name || !selectsNode(daemonConstraints, node)) return false;
  const permanent = node.taints.filter((taint) => !isTemporary(taint));
  return !untoleratedTaint(daemonConstraints, permanent);
}

export const expectedDaemonSets = (cluster: ClusterView, node: Node): Workload[] =>
  [...cluster.daemonSets.values()].filter((daemonSet) => isExpectedOn(node, daemonSet));
