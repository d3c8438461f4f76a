/** Decides whether the new nodes explain a workload's failures, by comparing them with its pods on other nodes. */
import { nodeStateOf } from "../../model/node-state.ts";
import type { Pod } from "../../model/cluster.ts";
import { runsOnce } from "../../model/pod-kinds.ts";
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

/** Lists a workload's pods on old nodes that are Ready, since only their kubelets report the pods' health. */
export function podsOnOldNodes({ snapshot: { cluster }, nodeSets }: AttributionContext, workloadId: string): Pod[] {
  const isOld = (name: string): boolean => cluster.nodes.get(name)?.ready === true && !nodeSets.added.has(name);
  return [...(cluster.replicas.get(workloadId)?.pods ?? [])].filter((pod) => isLive(pod) && isOld(pod.nodeName ?? ""));
}

/** A node that was updated in place counts as new only from the time of its latest state. */
export function poolOfCompletion(
  { snapshot, nodeSets }: AttributionContext,
  { pod: { nodeName = "" }, at }: PodCompletion,
): PoolContext | undefined {
  const node = snapshot.cluster.nodes.get(nodeName);
  return node && at >= (nodeStateOf(node)?.since ?? Infinity) ? nodeSets.added.get(nodeName) : undefined;
}

/** Returns when a pod of this list last ended on an old node. */
const lastEndOnOldNode = (context: AttributionContext, completions: readonly PodCompletion[] = []): number =>
  Math.max(...completions.filter((completion) => !poolOfCompletion(context, completion)).map(({ at }) => at));

/** Kubernetes keeps a Failed pod long after the cause has passed, so an earlier failure counts only if it came last. */
export function failsOnOldNodes(context: AttributionContext, { operation }: PoolContext, pod: Pod): boolean {
  const { failures, successes } = context.snapshot.expectations.history;
  const failedAt = lastEndOnOldNode(context, failures.get(workloadFamilyOf(pod)));
  if (failedAt >= operation.startedAt) return true;
  // A Job's pod is Ready while it runs, however it will end.
  const hasRunSince = !runsOnce(pod) && isOrWasHealthyOnOldNode(context, pod);
  return failedAt > lastEndOnOldNode(context, successes.get(workloadFamilyOf(pod))) && !hasRunSince;
}

function isOrWasHealthyOnOldNode(context: AttributionContext, pod: Pod): boolean {
  const id = workloadIdOf(pod);
  return (
    context.snapshot.expectations.moves.get(id)?.revisions.has(pod.revision) === true ||
    podsOnOldNodes(context, id).some((other) => isHealthy(other) && other.revision === pod.revision)
  );
}

/** The workload's pods restarted at least daily on the old nodes too, so one more restart proves nothing. */
export function restartedOftenBefore({ snapshot: { expectations, now } }: AttributionContext, pod: Pod): boolean {
  const { evictedPods = [] } = expectations.moves.get(workloadIdOf(pod)) ?? {};
  return evictedPods.some(
    ({ restarts, createdAt }) =>
      restarts >= FREQUENT_RESTARTS.restarts && now - createdAt <= restarts * FREQUENT_RESTARTS.everyMs,
  );
}

/** Returns how many of a workload's pods were unhealthy before the rollout moved any. */
function unhealthyBefore({ snapshot, operation }: PoolContext, id: string): number {
  const move = snapshot.expectations.moves.get(id);
  const healthy = move?.provenHealthy ?? operation.degraded[id];
  if (healthy === undefined) return 0;
  return healthy === 0
    ? Infinity
    : Math.max(0, (move?.size ?? snapshot.cluster.workloads.get(id)?.replicas ?? 0) - healthy);
}

/**
 * Returns true if these failures on new nodes can be explained without a bad image. For example, of 6 replicas with one
 * unready before, one may fail once that pod has moved, and none until then. The cause also lies elsewhere if half of
 * the formerly healthy pods on the old nodes fail too.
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
 * Finds a workload that the rollout had down when this pod last failed, such as its only database. The pod's restart
 * back-off doubles during the outage, so it gets as long again to return: after 2 minutes, 2 more and 30 seconds.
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
