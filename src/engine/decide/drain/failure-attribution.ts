/** Whether the new nodes explain why a workload's pods fail there, judged beside its own pods on other nodes. */
import { nodeStateOf } from "../../model/node-state.ts";
import type { Pod } from "../../model/cluster.ts";
import { isHealthy, isLive, workloadIdOf } from "../../model/pods.ts";
import { workloadFamilyOf, isRecurring } from "../../model/pod-failures.ts";
import type { PoolContext } from "../pool-context.ts";
import type { PodCompletion, Snapshot } from "../snapshot.ts";
import type { NodeSets } from "./node-sets.ts";

/** The kubelet waits five minutes at most before it starts a container again. */
const LONGEST_BACKOFF_MS = 5 * 60_000;
const RESTART_MS = 30_000;
const FREQUENT_RESTARTS = { restarts: 3, everyMs: 24 * 3_600_000 };

export interface AttributionContext {
  readonly snapshot: Snapshot;
  readonly nodeSets: NodeSets;
}

/** On nodes that were there before, and whose kubelets can tell how they are. */
export function podsOnOldNodes({ snapshot: { cluster }, nodeSets }: AttributionContext, workloadId: string): Pod[] {
  const isOld = (name: string): boolean => cluster.nodes.get(name)?.ready === true && !nodeSets.added.has(name);
  return [...(cluster.replicas.get(workloadId)?.pods ?? [])].filter((pod) => isLive(pod) && isOld(pod.nodeName ?? ""));
}

/** A node that was updated in place is new only from its proof on. */
export function poolOfCompletion(
  { snapshot, nodeSets }: AttributionContext,
  { pod: { nodeName = "" }, at }: PodCompletion,
): PoolContext | undefined {
  const node = snapshot.cluster.nodes.get(nodeName);
  return node && at >= (nodeStateOf(node)?.since ?? Infinity) ? nodeSets.added.get(nodeName) : undefined;
}

/** When a pod of this list last ended on an old node. */
const lastEndOnOldNode = (context: AttributionContext, completions: readonly PodCompletion[] = []): number =>
  Math.max(...completions.filter((completion) => !poolOfCompletion(context, completion)).map(({ at }) => at));

/** Kubernetes keeps a Failed pod for long after its fault has passed, so one from before the rollout must be the latest. */
export function failsOnOldNodes(context: AttributionContext, { operation }: PoolContext, pod: Pod): boolean {
  const { failures, successes } = context.snapshot.expectations.history;
  const failedAt = lastEndOnOldNode(context, failures.get(workloadFamilyOf(pod)));
  if (failedAt >= operation.startedAt) return true;
  // A Job's pod is Ready while it runs, however it will end.
  const hasRunSince = pod.owner?.kind !== "Job" && isOrWasHealthyOnOldNode(context, pod);
  return failedAt > lastEndOnOldNode(context, successes.get(workloadFamilyOf(pod))) && !hasRunSince;
}

function isOrWasHealthyOnOldNode(context: AttributionContext, pod: Pod): boolean {
  const id = workloadIdOf(pod);
  return (
    context.snapshot.expectations.moves.get(id)?.revisions.has(pod.revision) === true ||
    podsOnOldNodes(context, id).some((other) => isHealthy(other) && other.revision === pod.revision)
  );
}

/** Its pods on the old nodes restarted too, every day or more often, so one more restart proves nothing. */
export function restartedOftenBefore({ snapshot: { expectations, now } }: AttributionContext, pod: Pod): boolean {
  const { evictedPods = [] } = expectations.moves.get(workloadIdOf(pod)) ?? {};
  return evictedPods.some(
    ({ restarts, createdAt }) =>
      restarts >= FREQUENT_RESTARTS.restarts && now - createdAt <= restarts * FREQUENT_RESTARTS.everyMs,
  );
}

/** How many of its pods were not healthy before we touched it. */
function unhealthyBefore({ snapshot, operation }: PoolContext, id: string): number {
  const move = snapshot.expectations.moves.get(id);
  const healthy = move?.baseline ?? operation.degraded[id];
  if (healthy === undefined) return 0;
  return healthy === 0
    ? Infinity
    : Math.max(0, (move?.size ?? snapshot.cluster.workloads.get(id)?.replicas ?? 0) - healthy);
}

/**
 * True if this many failing pods on new nodes need no bad image to explain them. Of 6 replicas with one unready before,
 * one may fail once that pod has moved, and none while it has not. And if half of those that were well fail on the old
 * nodes too, the cause lies elsewhere.
 */
export function isFailureUnrelatedToNodes(
  context: AttributionContext,
  pool: PoolContext,
  failing: readonly Pod[],
): boolean {
  const { history, moves } = context.snapshot.expectations;
  const [first] = failing;
  if (!first) return false;
  const id = workloadIdOf(first);
  if (failsOnOldNodes(context, pool, first)) return true;
  const predates = ({ createdAt }: Pod): boolean => createdAt < pool.operation.startedAt;
  const old = podsOnOldNodes(context, id);
  const unhealthyNow = old.filter((pod) => {
    const failure = history.podFailures.get(pod.uid);
    return pod.ready ? failure && isRecurring(failure) : (failure ?? predates(pod));
  }).length;
  const unscheduled = [...(context.snapshot.cluster.replicas.get(id)?.pods ?? [])].filter(
    (pod) => !pod.nodeName && predates(pod),
  );
  const unhealthyAtStart = unhealthyBefore(pool, id) - unscheduled.length;
  const { evictedPods = [], unstablePodUids } = moves.get(id) ?? {};
  const movedUnhealthy = Math.max(
    unhealthyAtStart - unhealthyNow,
    evictedPods.filter((pod) => predates(pod) && unstablePodUids?.has(pod.uid)).length,
  );
  const stillUnhealthy = Math.max(0, Math.min(unhealthyAtStart, unhealthyNow));
  const newlyUnhealthy = unhealthyNow - stillUnhealthy;
  return failing.length <= movedUnhealthy || (newlyUnhealthy > 0 && 2 * newlyUnhealthy >= old.length - stillUnhealthy);
}

/** The same revision is or was healthy on an old node, so it is not broken in itself. */
export function worksOnOldNodes(context: AttributionContext, pod: Pod): boolean {
  const successes = context.snapshot.expectations.history.successes.get(workloadFamilyOf(pod));
  return isOrWasHealthyOnOldNode(context, pod) || lastEndOnOldNode(context, successes) > -Infinity;
}

/**
 * A workload that our move had down when this pod last failed, such as its only database. The pod may then take as long
 * again to come back, since its back-off has doubled meanwhile.
 */
export function dependencyOutageOf(
  { snapshot }: AttributionContext,
  pod: Pod,
  failedAt: number,
): { id: string; until: number } | undefined {
  const { cluster, expectations } = snapshot;
  const isCrashing = (id: string): boolean =>
    cluster.replicas
      .get(id)
      ?.pods.values()
      .some(({ uid }) => expectations.history.podFailures.has(uid)) ?? false;
  const spans = [...expectations.outages].flatMap(([id, outage]) => {
    const { since, until = expectations.moves.get(id)?.expiresAt ?? 0 } = outage;
    const isOver = outage.until !== undefined;
    if (id === workloadIdOf(pod) || (!isOver && isCrashing(id))) return [];
    const end = isOver ? until + Math.min(until - since, LONGEST_BACKOFF_MS) + RESTART_MS : until;
    return since <= failedAt && failedAt <= end ? [{ id, until: end }] : [];
  });
  return spans.sort((a, b) => b.until - a.until)[0];
}
