import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Node, Taint, Workload } from "../model/cluster.ts";
import { repellingTaint, selectsNode } from "../model/selectors.ts";

const isPassing = ({ key }: Taint): boolean =>
  key.startsWith("node.kubernetes.io/") ||
  key.startsWith("node-rollout/") ||
  key === "node.cloudprovider.kubernetes.io/uninitialized";

/** The DaemonSets that should run on a node once it is up. */
export function expectedDaemons(cluster: ClusterView, node: Node): Workload[] {
  const lasting = node.taints.filter((taint) => !isPassing(taint));
  return [...cluster.daemonSets.values()].filter(
    ({ daemonNeeds, pinnedTo = node.name }) =>
      daemonNeeds && pinnedTo === node.name && selectsNode(daemonNeeds, node) && !repellingTaint(daemonNeeds, lasting),
  );
}
