/** Whether the new nodes explain why a workload's pods fail there, judged beside its own pods on other nodes. */
import { markOf } from "../../model/node-state.ts";
import type { Pod } from "../../model/cluster.ts";
import { isHealthy, isLive, workloadIdOf } from "../../model/pods.ts";
import { familyOf, isRecurring } from "../../model/pod-failures.ts";
import type { Pool } from "../pool-context.ts";
import type { Completion, Snapshot } from "../snapshot.ts";
import type { Terrain } from "./node-sets.ts";

/** The kubelet waits five minutes at most before it starts a container again. */
const LONGEST_BACKOFF_MS = 5 * 60_000;
const RESTART_MS = 30_000;
const HABIT = { restarts: 3, everyMs: 24 * 3_600_000 };

export interface Scene {
  readonly snapshot: Snapshot;
  readonly terrain: Terrain;
}

/** On nodes that were there before, and whose kubelets can tell how they are. */
export function podsOnOldNodes({ snapshot: { cluster }, terrain }: Scene, workloadId: string): Pod[] {
  const isOld = (name: string): boolean => cluster.nodes.get(name)?.ready === true && !terrain.fresh.has(name);
  return [...(cluster.replicas.get(workloadId)?.pods ?? [])].filter((pod) => isLive(pod) && isOld(pod.nodeName ?? ""));
}

/** A node that was updated in place is new only from its proof on. */
export function poolOfCompletion(
  { snapshot, terrain }: Scene,
  { pod: { nodeName = "" }, at }: Completion,
): Pool | undefined {
  const node = snapshot.cluster.nodes.get(nodeName);
  return node && at >= (markOf(node)?.since ?? Infinity) ? terrain.fresh.get(nodeName) : undefined;
}

/** When a pod of this list last ended on an old node. */
const lastEndOnOldNode = (scene: Scene, completions: readonly Completion[] = []): number =>
  Math.max(...completions.filter((completion) => !poolOfCompletion(scene, completion)).map(({ at }) => at));

/** Kubernetes keeps a Failed pod for long after its fault has passed, so one from before the rollout must be the latest. */
export function failsOnOldNodes(scene: Scene, { operation }: Pool, pod: Pod): boolean {
  const { failures, successes } = scene.snapshot.traffic.history;
  const failedAt = lastEndOnOldNode(scene, failures.get(familyOf(pod)));
  if (failedAt >= operation.startedAt) return true;
  // A Job's pod is Ready while it runs, however it will end.
  const hasRunSince = pod.owner?.kind !== "Job" && isOrWasHealthyOnOldNode(scene, pod);
  return failedAt > lastEndOnOldNode(scene, successes.get(familyOf(pod))) && !hasRunSince;
}

function isOrWasHealthyOnOldNode(scene: Scene, pod: Pod): boolean {
  const id = workloadIdOf(pod);
  return (
    scene.snapshot.traffic.moves.get(id)?.revisions.has(pod.revision) === true ||
    podsOnOldNodes(scene, id).some((other) => isHealthy(other) && other.revision === pod.revision)
  );
}

/** Its pods on the old nodes restarted too, every day or more often, so one more restart proves nothing. */
export function restartsByHabit({ snapshot: { traffic, now } }: Scene, pod: Pod): boolean {
  const { departed = [] } = traffic.moves.get(workloadIdOf(pod)) ?? {};
  return departed.some(
    ({ restarts, createdAt }) => restarts >= HABIT.restarts && now - createdAt <= restarts * HABIT.everyMs,
  );
}

/** How many of its pods were not healthy before we touched it. */
function illBefore({ snapshot, operation }: Pool, id: string): number {
  const move = snapshot.traffic.moves.get(id);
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
export function isIllByItself(scene: Scene, pool: Pool, failing: readonly Pod[]): boolean {
  const { history, moves } = scene.snapshot.traffic;
  const [first] = failing;
  if (!first) return false;
  const id = workloadIdOf(first);
  if (failsOnOldNodes(scene, pool, first)) return true;
  const predates = ({ createdAt }: Pod): boolean => createdAt < pool.operation.startedAt;
  const old = podsOnOldNodes(scene, id);
  const ailing = old.filter((pod) => {
    const setback = history.setbacks.get(pod.uid);
    return pod.ready ? setback && isRecurring(setback) : (setback ?? predates(pod));
  }).length;
  const unplaced = [...(scene.snapshot.cluster.replicas.get(id)?.pods ?? [])].filter(
    (pod) => !pod.nodeName && predates(pod),
  );
  const ill = illBefore(pool, id) - unplaced.length;
  const { departed = [], unsteady } = moves.get(id) ?? {};
  const movedIll = Math.max(ill - ailing, departed.filter((pod) => predates(pod) && unsteady?.has(pod.uid)).length);
  const stillIll = Math.max(0, Math.min(ill, ailing));
  const newlyAiling = ailing - stillIll;
  return failing.length <= movedIll || (newlyAiling > 0 && 2 * newlyAiling >= old.length - stillIll);
}

/** The same revision is or was healthy on an old node, so it is not broken in itself. */
export function worksOnOldNodes(scene: Scene, pod: Pod): boolean {
  const successes = scene.snapshot.traffic.history.successes.get(familyOf(pod));
  return isOrWasHealthyOnOldNode(scene, pod) || lastEndOnOldNode(scene, successes) > -Infinity;
}

/**
 * A workload that our move had down when this pod last failed, such as its only database. The pod may then take as long
 * again to come back, since its back-off has doubled meanwhile.
 */
export function outageBehind(
  { snapshot }: Scene,
  pod: Pod,
  failedAt: number,
): { id: string; until: number } | undefined {
  const { cluster, traffic } = snapshot;
  const isCrashing = (id: string): boolean =>
    cluster.replicas
      .get(id)
      ?.pods.values()
      .some(({ uid }) => traffic.history.setbacks.has(uid)) ?? false;
  const spans = [...traffic.outages].flatMap(([id, outage]) => {
    const { since, until = traffic.moves.get(id)?.lapsesAt ?? 0 } = outage;
    const isOver = outage.until !== undefined;
    if (id === workloadIdOf(pod) || (!isOver && isCrashing(id))) return [];
    const end = isOver ? until + Math.min(until - since, LONGEST_BACKOFF_MS) + RESTART_MS : until;
    return since <= failedAt && failedAt <= end ? [{ id, until: end }] : [];
  });
  return spans.sort((a, b) => b.until - a.until)[0];
}
