/** Finds the servers of a pool that no state knows of. It asks only the cloud, and writes nothing. */
import type { ClusterReader } from "../connection/cluster-reader.ts";

/** The names of the groups that were made for this pool, and that have servers. */
export async function groupsWithServers(reader: ClusterReader, clusterName: string, pool: string): Promise<string[]> {
  const cluster = await reader.locateInCloud(clusterName);
  const drivers = [await reader.novaDriver(cluster), ...(cluster.standalone ? [] : [await reader.driver(cluster)])];
  const views = await Promise.all(drivers.map((driver) => driver.observe([])));
  return views
    .flatMap(({ groups }) => [...groups.values()])
    .filter(({ madeFor, size, status }) => madeFor === pool && size > 0 && status !== "deleting")
    .map(({ name }) => name);
}
