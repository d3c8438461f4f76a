/** A Deployment's only pod leaves after its successor is Ready, where two can run side by side. */
import type { ClusterView } from "../../model/index/cluster-index.ts";
import type { Pod, PodTerm, Workload } from "../../model/cluster.ts";
import { isNodePod } from "../../model/node-pods.ts";
import { podId } from "../../model/pods.ts";
import { matches } from "../../model/selectors.ts";
import type { RolloutSettings } from "../../../config/schema/base-pool.ts";
import type { PoolContext } from "../pool-context.ts";
import { HOSTNAME_LABEL } from "../../model/well-known.ts";

/** The pod's anti-affinity keeps a second pod out of its zone or rack, and the cluster has no other. */
function antiAffinityForbidsSecondPod(cluster: ClusterView, pod: Pod): boolean {
  const nodeLabels = cluster.nodes.get(pod.nodeName ?? "")?.labels ?? {};
  const leavesNoRoom = ({ topologyKey: key, selector }: PodTerm): boolean =>
    key !== HOSTNAME_LABEL &&
    matches(selector, pod.labels) &&
    nodeLabels[key] !== undefined &&
    cluster.nodes.values().every(({ labels }) => [undefined, nodeLabels[key]].includes(labels[key]));
  return pod.constraints.antiAffinity.some(leavesNoRoom);
}

/** A rolling update with a surge runs two pods at each deploy, so the Deployment's owner has said that this is safe. */
export function surgeableSingleton(cluster: ClusterView, pod: Pod): Workload | undefined {
  const workload = cluster.workloads.get(pod.owner?.id ?? "");
  if (workload?.kind !== "Deployment" || workload.replicas !== 1 || workload.neverSurges) return undefined;
  if (isNodePod(cluster, pod)) return undefined;
  return cluster.volumesOf(pod).every(({ shared }) => shared) && !antiAffinityForbidsSecondPod(cluster, pod)
    ? workload
    : undefined;
}

export const surgedSingleton = (cluster: ClusterView, settings: RolloutSettings, pod: Pod): Workload | undefined =>
  settings.surgeSingletons ? surgeableSingleton(cluster, pod) : undefined;

export function releasePod({ plan }: PoolContext, pod: Pod, workload: Workload): void {
  const description = `starting a successor for pod ${podId(pod)}`;
  plan.act({ kind: "releasePod", key: `pod ${pod.uid}`, description, workload, pod });
}

/** Lists the pods that are released for this pool, and the Deployments whose replica counts it has to restore. */
export function surgesOf({ name, spec, snapshot }: PoolContext): { pods: Pod[]; workloads: Workload[] } {
  const { cluster, expectations } = snapshot;
  const isOurs = (pool: string | undefined): boolean => pool !== undefined && [name, spec.renamedFrom].includes(pool);
  return {
    pods: [...expectations.released].flatMap(([uid, pool]) => (isOurs(pool) ? (cluster.pods.get(uid) ?? []) : [])),
    workloads: [...cluster.surged.values()].filter(({ surgedFor }) => isOurs(surgedFor)),
  };
}

const RETURN_KEY_PREFIX = "return pod ";

/** Undoing a surge makes a ReplicaSet delete one of two pods, so an eviction meanwhile could take the other. */
export const isUndoingSurge = (pool: PoolContext): boolean =>
  surgesOf(pool).workloads.length > 0 ||
  pool.plan.state.actionsInFlight.values().some((key) => key.startsWith(RETURN_KEY_PREFIX));

/** Returns each released pod that is on none of these nodes to its ReplicaSet. True once nothing is surged. */
export function undoSurges(pool: PoolContext, draining: ReadonlySet<string>): boolean {
  const { plan } = pool;
  const { pods, workloads } = surgesOf(pool);
  for (const pod of pods.filter(({ nodeName = "" }) => !draining.has(nodeName))) {
    // The release may still be in flight, and could arrive after the request that undoes it.
    if (plan.state.actionsInFlight.has(`pod ${pod.uid}`)) continue;
    plan.act({
      kind: "returnPod",
      key: RETURN_KEY_PREFIX + pod.uid,
      description: `returning pod ${podId(pod)} to its ReplicaSet`,
      pod,
    });
  }
  for (const workload of workloads) {
    plan.act({
      kind: "restoreReplicas",
      key: `surge ${workload.id}`,
      description: `scaling ${workload.id} back`,
      workload,
    });
  }
  return pods.length + workloads.length === 0;
}
