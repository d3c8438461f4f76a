/** The names and labels by which a pool finds what it has made. They are a stored format. */
import type { RawObject } from "../../clients/kubernetes/api-types.ts";
import { POOL_LABEL } from "../../engine/model/node-state.ts";
import { shortHash } from "./template.ts";

export const DRIVER_NAME = "cluster-api";

/** This key of a group's settings shows that the group, and so its journal, is this driver's. */
export const CLUSTER_SETTING = "cluster-api/cluster";
export const VERSION_SETTING = "cluster-api/version";

/** A generation's MachineDeployment and each of its copies have the group's name in this label. */
export const GENERATION_LABEL = "node-rollout/generation";

/** The annotations that we put on Machines have this value, which tells them from those of others. */
export const OUR_VALUE = "node-rollout";

/** Cluster API puts a MachineDeployment's name in a label's value. */
const MAX_NAME_LENGTH = 63;

/** Several clusters may share a namespace, so the name begins with the cluster's. A long one is cut and hashed. */
export function objectNameOf(cluster: string, group: string): string {
  const room = MAX_NAME_LENGTH - group.length - 1;
  const prefix = cluster.length <= room ? cluster : cluster.slice(0, room - 8) + shortHash(cluster);
  return `${prefix}-${group}`;
}

/** A copy that somebody makes of a generation keeps its labels, so they count only under the name that we gave it. */
export function marksOf(cluster: string, { metadata }: RawObject): { group: string; pool: string | undefined } {
  const { [GENERATION_LABEL]: group, [POOL_LABEL]: pool } = metadata.labels ?? {};
  const isOurs = group !== undefined && objectNameOf(cluster, group) === metadata.name;
  return isOurs ? { group, pool } : { group: metadata.name, pool: undefined };
}
