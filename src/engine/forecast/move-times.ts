/** Works out the least time that each workload needs to move, from its budget alone. */
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Pod } from "../model/cluster.ts";
import { isRecreated, workloadIdOf } from "../model/pods.ts";
import type { EstimatedTimings } from "./timings.ts";

/** The engine paces a workload with no budget by this share of its replicas. */
const UNBUDGETED_SHARE = 0.25;

/**
 * Returns milliseconds by workload id. For example, 12 pods that start in 15 s, under a budget that allows 2
 * disruptions, move in 6 rounds and need 90 s.
 */
export function minMoveTimesOf(
  cluster: ClusterView,
  pods: readonly Pod[],
  { timing, behaviours }: EstimatedTimings,
): Map<string, number> {
  const minMoveMs = new Map<string, number>();
  for (const [id, own] of Map.groupBy(pods.filter(isRecreated), workloadIdOf)) {
    const [budget] = own.slice(0, 1).flatMap((pod) => cluster.budgetsOf(pod));
    const { kind, ordered = false, replicas = own.length } = cluster.workloads.get(id) ?? {};
    const { startMs = timing.podStartMs, stopMs = timing.podStopMs } = behaviours.get(id) ?? {};
    const allowedDisruptions = budget ? budget.expected - budget.required : Math.floor(replicas * UNBUDGETED_SHARE);
    const rounds = Math.ceil(own.length / (ordered ? 1 : Math.max(1, allowedDisruptions)));
    // Only a StatefulSet waits for the old pod to go before it makes the new one.
    minMoveMs.set(id, rounds * (startMs + (kind === "StatefulSet" ? stopMs : 0)));
  }
  return minMoveMs;
}
