/** Gets a moved pod's replacement onto a node where the scheduler alone would leave it Pending. */
import type { Placement } from "../../scheduling/placer.ts";
import type { ClusterView } from "../../model/index/cluster-index.ts";
import type { Pod, Volume } from "../../model/cluster.ts";
import { isLive, podId } from "../../model/pods.ts";
import type { PoolContext } from "../pool-context.ts";
import type { WorkloadHealth } from "./workload-health.ts";

/**
 * A pod that has just been tried sits out a backoff of up to 10 s, in which a queued pod would take the freed room:
 * https://kubernetes.io/docs/reference/config-api/kube-scheduler-config.v1/ (podMaxBackoffSeconds)
 */
const SCHEDULER_BACKOFF_MS = 11_000;
const BINDING_KEY_PREFIX = "bind ";

export interface PlacedPod {
  readonly pod: Pod;
  readonly placement: Placement;
}

/** A binding skips the scheduler, which is also what provisions volumes and allocates devices for a pod. */
export function isBindable(cluster: ClusterView, pod: Pod, isDiscarded: (volume: Volume) => boolean): boolean {
  if (pod.isGated || pod.constraints.unmodelled.length + pod.ephemeralClaims.length > 0) return false;
  const volumes = cluster.volumesOf(pod);
  return volumes.length === pod.claims.length && !volumes.some(isDiscarded);
}

/** Returns why a binding was given up in this run, as for lack of the right. No other is tried after that. */
export function bindingErrorOf(pools: readonly PoolContext[]): string | undefined {
  for (const { plan } of pools) {
    for (const [key, result] of plan.state.results)
      if (!result.ok && key.startsWith(BINDING_KEY_PREFIX)) return result.message;
  }
  return undefined;
}

export function warnOfBindingError(pools: readonly PoolContext[], error: string): void {
  pools[0]?.plan.warn(
    "PodUnschedulable",
    "The rollout cannot bind the pods that their spread or affinity ties to old nodes, so they may stay Pending. " +
      `A spread with nodeTaintsPolicy: Honor needs no binding. ${error}`,
  );
}

export function bindReplacements(pools: readonly PoolContext[], placed: readonly PlacedPod[]): void {
  const keyOf = ({ uid }: Pod): string => BINDING_KEY_PREFIX + uid;
  // Until the watch shows an earlier binding, the places that were found for the other pods may contradict it.
  const isSent = ({ pod }: PlacedPod): boolean =>
    pools.some(({ plan }) => plan.isDone(keyOf(pod)) || plan.state.actionsInFlight.has(keyOf(pod)));
  if (placed.some(isSent)) return;
  for (const { pod, placement } of placed) {
    if (!placement.needsBinding || !pod.unschedulable) continue;
    const nodeName = placement.node.name;
    const description = `binding pod ${podId(pod)} to node ${nodeName}`;
    pools[0]?.plan.act({ kind: "bindPod", key: keyOf(pod), description, pod, nodeName });
  }
}

/** The scheduler makes no room for a pod with `preemptionPolicy: Never`, but gives it the first room that is freed. */
export function evictForNonPreemptingPod(
  { plan }: PoolContext,
  { pod, placement }: PlacedPod,
  health: WorkloadHealth,
): void {
  if (pod.constraints.preempts || !pod.unschedulable) return;
  const victims = placement.victims.filter(
    (victim) => victim.nodeName === placement.node.name && isLive(victim) && !health.isEvicted(victim),
  );
  if (victims.length === 0 || !plan.runTimer(`room for ${pod.uid}`, SCHEDULER_BACKOFF_MS)) return;
  for (const victim of victims) {
    const description = `evicting pod ${podId(victim)} to make room for pod ${podId(pod)}`;
    plan.act({ kind: "evict", key: `pod ${victim.uid}`, description, pod: victim, budget: undefined });
  }
}
