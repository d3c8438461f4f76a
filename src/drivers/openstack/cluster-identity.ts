/** A cluster on OpenStack is Magnum's, or is only a name under which Nova pools are kept. */
import type { Cluster } from "../plugin.ts";
import { NOVA_DRIVER } from "./conventions.ts";

interface StandaloneName {
  readonly cluster: string;
  readonly project: string;
}

/**
 * Front ends store the id. It keeps a pool from being applied to another project, or to a later Magnum cluster of the
 * same name.
 */
export const standaloneCluster = ({ cluster, project }: StandaloneName): Cluster => ({
  uuid: `nova:${project}:${cluster}`,
  name: cluster,
  driver: NOVA_DRIVER,
  standalone: true,
});

export function parseStandaloneClusterId(clusterId: string): StandaloneName | undefined {
  const [, project, cluster] = /^nova:([^:]+):(.+)$/s.exec(clusterId) ?? [];
  return project && cluster ? { project, cluster } : undefined;
}

/** The value by which the metadata of a Nova pool's servers names their cluster. */
export const clusterTagOf = ({ uuid, name, standalone }: Cluster): string => (standalone ? name : uuid);
