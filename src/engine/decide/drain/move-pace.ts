/** Guesses how fast a workload can move, so that the order of nodes and pods can allow for it. */
import type { Pod } from "../../model/cluster.ts";
import type { ClusterView, WorkloadPods } from "../../model/index/cluster-index.ts";
import { workloadIdOf } from "../../model/pods.ts";
import { defaultMaxUnavailable } from "./budgets.ts";

/** Pod times come in whole seconds, so shorter ones are mostly noise. */
const MIN_START_MS = 2000;
const MAX_START_MS = 30 * 60_000;
/** A StatefulSet's pod must stop before its replacement starts. */
const STOP_FACTOR = 1.4;

/** The quickest start is used, because a pod may have waited for a node or been unready since it started. */
export function startMsOf(pods: Iterable<Pod>): number {
  let least = MAX_START_MS;
  for (const { ready, createdAt, readyChangedAt } of pods)
    if (ready) least = Math.min(least, readyChangedAt - createdAt);
  return Math.max(MIN_START_MS, least);
}

export interface MovePace {
  readonly atOnce: number;
  readonly roundMs: number;
}

export function podsAtOnceOf(cluster: ClusterView, pod: Pod, replicas: number): number {
  if (cluster.workloads.get(workloadIdOf(pod))?.ordered) return 1;
  const [budget] = cluster.budgetsOf(pod);
  return budget ? Math.max(1, budget.expected - budget.required) : defaultMaxUnavailable(replicas);
}

export const movePaceOf = (cluster: ClusterView, pod: Pod, { live }: WorkloadPods, startMs: number): MovePace => ({
  atOnce: podsAtOnceOf(cluster, pod, live),
  roundMs: startMs * (pod.ordinal === undefined ? 1 : STOP_FACTOR),
});

/** For example, 6 pods that move 2 at a time and start in 10 s take 30 s, or 42 s in a StatefulSet. */
export const moveMsOf = ({ atOnce, roundMs }: MovePace, pods: number): number => Math.ceil(pods / atOnce) * roundMs;
