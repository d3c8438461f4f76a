import type { ForecastSnapshot } from "../../engine/forecast/snapshot.ts";
import { ClusterObjectStore } from "../../engine/loop/object-store.ts";
import type { ControllerState } from "../../engine/ports.ts";
import type { Connections } from "../connection/connections.ts";

/** Reads the API server's version and every object that the engine models. The watch ends with the connections. */
export async function readObjects(connections: Connections): Promise<Pick<ForecastSnapshot, "apiVersion" | "objects">> {
  const inventory = new ClusterObjectStore();
  const { cluster } = await connections.kubernetes();
  const [apiVersion] = await Promise.all([
    cluster.version(),
    cluster.watch(
      (change) => inventory.apply(change),
      () => undefined,
    ),
  ]);
  return { apiVersion, objects: inventory.list() };
}

export const readControllers = async (connections: Connections): Promise<ControllerState[]> =>
  (await (await connections.kubernetes()).controllers?.list()) ?? [];
