import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Node, Taint, Workload } from "../model/cluster.ts";
import { untoleratedTaint, selectsNode } from "../model/selectors.ts";

const isTemporary = ({ key }: Taint): boolean =>
  key.startsWith("node.kubernetes.io/") ||
  key.startsWith("node-rollout/") ||
  key === "node.cloudprovider.kubernetes.io/uninitialized";

/** Lists the DaemonSets that should run on a node once its startup taints and ours are gone. */
export function expectedDaemonSets(cluster: ClusterView, node: Node): Workload[] {
  const permanent = node.taints.filter((taint) => !isTemporary(taint));
  return [...cluster.daemonSets.values()].filter(
    ({ daemonConstraints, pinnedTo = node.name }) =>
      daemonConstraints &&
      pinnedTo === node.name &&
      selectsNode(daemonConstraints, node) &&
      !untoleratedTaint(daemonConstraints, permanent),
  );
}
