/** A cluster is Magnum's, or only a name under which Nova pools are kept. */
import type { MagnumCluster } from "../../clients/openstack/index.ts";
import type { Home } from "../../engine/model/nova-pool.ts";

export interface Cluster extends MagnumCluster {
  /** Magnum has no such cluster. */
  readonly free?: true;
}

/** Stored in Pulumi's state, where it keeps a pool from other projects, and from a later Magnum cluster of its name. */
export const freeCluster = ({ cluster, project }: Home): Cluster => ({
  uuid: `nova:${project}:${cluster}`,
  name: cluster,
  free: true,
});

export function homeInId(clusterId: string): Home | undefined {
  const [, project, cluster] = /^nova:([^:]+):(.+)$/s.exec(clusterId) ?? [];
  return project && cluster ? { project, cluster } : undefined;
}

/** What the cluster's Nova servers are marked with. */
export const tagOf = ({ uuid, name, free }: Cluster): string => (free ? name : uuid);
