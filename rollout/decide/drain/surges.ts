/** A second replica, for as long as it takes to move a Deployment that has one. */
import type { ClusterView } from "../../index/cluster-index.ts";
import type { Pod, Workload } from "../../model/cluster.ts";
import { isHealthy } from "../../model/pods.ts";
import type { Pool } from "../pool.ts";

/** Two pods of it can run side by side. */
export function surgeableSingleton(cluster: ClusterView, pod: Pod): Workload | undefined {
  const workload = cluster.workloads.get(pod.owner?.id ?? "");
  if (workload?.kind !== "Deployment" || workload.replicas !== 1 || workload.exclusive) return undefined;
  return cluster.volumesOf(pod).every(({ shared }) => shared) ? workload : undefined;
}

export const surgeKey = ({ id }: Workload): string => `surge ${id}`;

/** Takes back each second replica whose first has left a draining node, and is true once there are none. */
export function releaseSurges({ name, spec, plan, snapshot }: Pool, draining: ReadonlySet<string>): boolean {
  const { cluster } = snapshot;
  const surged = [...cluster.surged.values()].filter(
    ({ surgedFor }) => surgedFor === name || surgedFor === spec.renamedFrom,
  );
  for (const workload of surged) {
    const pods = [...(cluster.replicas.get(workload.id)?.pods ?? [])];
    if (pods.some((pod) => isHealthy(pod) && draining.has(pod.nodeName ?? ""))) continue;
    plan.act({ kind: "unsurge", key: surgeKey(workload), reason: `scaling ${workload.id} back`, workload });
  }
  return surged.length === 0;
}
