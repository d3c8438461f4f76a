/** Connects to Kubernetes, and has the drivers tell each Node's server from its provider id. */
import {
  connectKubernetes,
  type KubernetesConnection,
  type KubernetesOptions,
} from "../../clients/kubernetes/index.ts";
import { drivers } from "../../drivers/index.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { ClusterPort } from "../../engine/ports.ts";

/** A Node whose provider id no driver recognizes keeps its machine id as its server's. */
export function withServerId(node: Node): Node {
  const serverId = node.providerId === undefined ? undefined : drivers.serverIdOf(node.providerId, node);
  return serverId === undefined || serverId === node.serverId ? node : { ...node, serverId };
}

/** These are all the methods of the port that return Nodes. */
const withServerIds = (port: ClusterPort): ClusterPort => ({
  ...port,
  listNodes: async () => (await port.listNodes()).map(withServerId),
  watch: (onChange, onHealth) =>
    port.watch(
      (change) => onChange(change.kind === "node" ? { ...change, object: withServerId(change.object) } : change),
      onHealth,
    ),
  async readNodes(names) {
    const reads = [...(await port.readNodes(names))];
    return new Map(reads.map(([name, read]) => [name, { ...read, node: read.node && withServerId(read.node) }]));
  },
  async patchNode(node, patch) {
    const patched = await port.patchNode(node, patch);
    return patched && withServerId(patched);
  },
});

export async function openKubernetes(options: KubernetesOptions): Promise<KubernetesConnection> {
  const connection = await connectKubernetes(options);
  return {
    ...connection,
    cluster: withServerIds(connection.cluster),
    afterAbort() {
      const ports = connection.afterAbort();
      return { ...ports, cluster: withServerIds(ports.cluster) };
    },
  };
}
