/** Finds the servers of a pool that no state knows of. It asks only the cloud, and writes nothing. */
import type { ClusterReader } from "../connection/cluster-reader.ts";

/** The names of the groups that were made for this pool, and that have servers. It asks only the named drivers. */
export async function groupsWithServers(
  reader: ClusterReader,
  drivers: readonly string[],
  clusterName: string,
  pool: string,
): Promise<string[]> {
  const groups = await Promise.all(drivers.map(async (name) => (await reader.session(name)).listGroups(clusterName)));
  return groups
    .flat()
    .filter(({ madeFor, size, status }) => madeFor === pool && size > 0 && status !== "deleting")
    .map(({ name }) => name);
}
