/** Works out the least time that each workload needs to move, from its budget alone. */
import { moveMsOf, podsAtOnceOf } from "../decide/drain/move-pace.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Pod } from "../model/cluster.ts";
import { isRecreated, workloadIdOf } from "../model/pods.ts";
import type { EstimatedTimings } from "./timings.ts";

/** Returns milliseconds by workload id. */
export function minMoveTimesOf(
  cluster: ClusterView,
  pods: readonly Pod[],
  { timing, behaviours }: EstimatedTimings,
): Map<string, number> {
  const minMoveMs = new Map<string, number>();
  for (const [id, own] of Map.groupBy(pods.filter(isRecreated), workloadIdOf)) {
    const { kind, replicas = own.length } = cluster.workloads.get(id) ?? {};
    const { startMs = timing.podStartMs, stopMs = timing.podStopMs } = behaviours.get(id) ?? {};
    // Only a StatefulSet waits for the old pod to go before it makes the new one.
    const roundMs = startMs + (kind === "StatefulSet" ? stopMs : 0);
    if (own[0]) minMoveMs.set(id, moveMsOf({ atOnce: podsAtOnceOf(cluster, own[0], replicas), roundMs }, own.length));
  }
  return minMoveMs;
}
