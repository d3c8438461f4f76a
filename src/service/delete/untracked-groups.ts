/** Finds the servers of a pool that no state knows of. It asks only the cloud, and writes nothing. */
import type { Survey } from "../connection/cluster-reader.ts";

/** The names of the groups that were made for this pool, and that have servers. */
export async function groupsWithServers(survey: Survey, clusterName: string, pool: string): Promise<string[]> {
  const cluster = await survey.locateInCloud(clusterName);
  const drivers = [await survey.novaDriver(cluster), ...(cluster.free ? [] : [await survey.driver(cluster)])];
  const views = await Promise.all(drivers.map((driver) => driver.observe([])));
  return views
    .flatMap(({ groups }) => [...groups.values()])
    .filter(({ madeFor, size, status }) => madeFor === pool && size > 0 && status !== "deleting")
    .map(({ name }) => name);
}
