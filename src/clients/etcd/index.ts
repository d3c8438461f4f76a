import type { EtcdPort } from "../../engine/ports.ts";
import type { EtcdSpec } from "../../config/schema/control-plane.ts";
import { EtcdCluster } from "./cluster.ts";
import { loadEtcdCredentials } from "./credentials.ts";
import { EtcdGateway } from "./gateway.ts";

/** Reads no file and opens no connection until it is used. Its connections close when the signal aborts. */
export function openEtcd({ cwd, signal }: { cwd: string; signal: AbortSignal }): EtcdPort {
  const clusters = new WeakMap<EtcdSpec, EtcdCluster>();
  function clusterOf(spec: EtcdSpec): EtcdCluster {
    const cluster =
      clusters.get(spec) ?? new EtcdCluster(spec, new EtcdGateway(loadEtcdCredentials(spec, cwd), signal));
    clusters.set(spec, cluster);
    return cluster;
  }
  return {
    read: async (spec, nodes) => clusterOf(spec).read(nodes),
    remove: async (spec, nodes, memberId) => clusterOf(spec).remove(nodes, memberId),
  };
}
