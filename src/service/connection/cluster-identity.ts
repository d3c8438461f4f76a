/** A cluster is Magnum's, or only a name under which Nova pools are kept. */
import type { MagnumCluster } from "../../clients/openstack/index.ts";
import type { NovaPoolScope } from "../../engine/model/nova-pool.ts";

export interface Cluster extends MagnumCluster {
  /** Magnum has no such cluster. */
  readonly standalone?: true;
}

/** Stored in Pulumi's state, where it keeps a pool from other projects, and from a later Magnum cluster of its name. */
export const standaloneCluster = ({ cluster, project }: NovaPoolScope): Cluster => ({
  uuid: `nova:${project}:${cluster}`,
  name: cluster,
  standalone: true,
});

export function parseStandaloneClusterId(clusterId: string): NovaPoolScope | undefined {
  const [, project, cluster] = /^nova:([^:]+):(.+)$/s.exec(clusterId) ?? [];
  return project && cluster ? { project, cluster } : undefined;
}

/** What the cluster's Nova servers are marked with. */
export const clusterTagOf = ({ uuid, name, standalone }: Cluster): string => (standalone ? name : uuid);
