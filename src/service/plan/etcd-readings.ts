/** Reads the etcd of each control plane that would change, as a run's preflight does. */
import { type ForecastRequest, type ForecastSnapshot, groupsFor } from "../../engine/forecast/snapshot.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { EtcdReading } from "../../engine/model/etcd.ts";
import { nodeOfServer } from "../../engine/model/server-node-match.ts";
import type { EtcdPort } from "../../engine/ports.ts";
import { RolloutError } from "../../lib/errors.ts";

type Observed = Pick<ForecastSnapshot, "cloud" | "journals"> & { readonly nodes: readonly Node[] };

export async function readEtcd(
  port: EtcdPort | undefined,
  observed: Observed,
  tasks: readonly ForecastRequest[],
): Promise<Map<string, EtcdReading>> {
  const readings = new Map<string, EtcdReading>();
  for (const { goal } of tasks) {
    const { name, controlPlane } = goal.spec;
    if (!controlPlane?.etcd) continue;
    const made = [...observed.cloud.groups.values()].filter(({ madeFor }) => madeFor === name);
    const nodes = [...new Set([...groupsFor(observed, goal), ...made])]
      .flatMap(({ members }) => members)
      .flatMap(({ id }) => nodeOfServer(id, observed.nodes) ?? []);
    const reading = await port?.read(controlPlane.etcd, nodes).catch((error: unknown) => {
      if (!(error instanceof RolloutError)) throw error;
      return { error: error.message };
    });
    readings.set(name, reading ?? { error: "this runner has no way to it" });
  }
  return readings;
}
