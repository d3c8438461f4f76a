import type { ClusterChange } from "../rollout/model/cluster.ts";
import type { Adapters, Place } from "./adapters.ts";
import { Connections } from "./connections.ts";

function keyOf(change: ClusterChange): string {
  switch (change.kind) {
    case "webhooks":
      return "";
    case "pod":
      return change.object.uid;
    case "workload":
    case "budget":
      return change.object.id;
    case "drivers":
      return change.object.nodeName;
    default:
      return change.object.name;
  }
}

/** The API server's version, and every object that the engine models, once. */
export async function readObjects(
  adapters: Adapters,
  place: Place,
  signal: AbortSignal,
): Promise<[string, ClusterChange[]]> {
  const connections = new Connections(adapters, place, signal);
  const objects = new Map<string, ClusterChange>();
  const keep = (change: ClusterChange): void => {
    const key = `${change.kind} ${keyOf(change)}`;
    if (change.kind !== "webhooks" && change.removed) objects.delete(key);
    else objects.set(key, change);
  };
  try {
    const { cluster } = await connections.kubernetes();
    const [version] = await Promise.all([cluster.version(), cluster.watch(keep, () => undefined)]);
    return [version, [...objects.values()]];
  } finally {
    await connections.close();
  }
}
