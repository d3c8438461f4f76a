import type { MagnumCluster } from "../../clients/openstack/index.ts";
import { ConfigError } from "../../lib/errors.ts";
import type { CloudView } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";

/**
 * With another cluster's kubeconfig, this cluster's servers would look empty and be removed without a drain. The check
 * compares server ids and not addresses, because a tunnel or a proxy may be in front of the API server.
 */
export function assertSameCluster(cluster: MagnumCluster, nodes: readonly Node[], view: CloudView): void {
  const servers = [...view.groups.values()].flatMap(({ members }) => members);
  const serverIds = new Set(servers.map(({ id }) => id));
  if (nodes.some(({ serverId }) => serverId !== undefined && serverIds.has(serverId))) return;
  const node = nodes.find(({ ready }) => ready);
  const server = servers.find(({ status }) => status === "running");
  // A cluster whose control plane is hosted elsewhere may have no node and no server.
  if (!node && !server) return;
  const reason = node
    ? `none of its nodes, such as ${node.name}, is a server of ${cluster.name}`
    : `it has no node for any server of ${cluster.name}, such as ${server?.name ?? ""}`;
  const fix = `Get the right one with "openstack coe cluster config ${cluster.uuid}".`;
  throw new ConfigError([
    { path: "kubeconfig", message: `it is for another cluster: ${reason}. ${fix}`, reason: "ClusterMismatch" },
  ]);
}
