/** Follows the moved workloads until they have all their pods again, and ends the run if one takes too long. */
import type { Pod } from "../../model/cluster.ts";
import { isHealthy, isLive } from "../../model/pods.ts";
import type { PoolContext } from "../pool-context.ts";
import type { PodMove } from "../snapshot.ts";
import { formatDuration, asSentence } from "../../../lib/text.ts";
import { isFailureUnrelatedToNodes, type AttributionContext } from "./failure-attribution.ts";
import type { WorkloadHealth } from "./workload-health.ts";
import { describePod, failPoolForPods } from "./fail-pool.ts";

/** An operator that is being moved itself is back at work within this time. */
const REPLACEMENT_TIMEOUT_MS = 2 * 60_000;

export interface WorkloadRecovery {
  /** Maps each workload that the rollout has left short to the number of pods that it lacks. */
  readonly missingPods: ReadonlyMap<string, number>;
  /** Counts, for each pool, the moved pods whose replacements are not Ready yet. */
  readonly inFlight: ReadonlyMap<PoolContext, number>;
  /** A workload has left these nodes and does not run anywhere else yet, so a rollback would need them. */
  readonly nodesKeptForRollback: ReadonlySet<string>;
}

/** Returns the pool that is responsible for an unready pod. No pool is responsible for a pod on an old node. */
function responsiblePool({ nodeSets }: AttributionContext, origin: PoolContext, pod: Pod): PoolContext | undefined {
  const pool = pod.nodeName === undefined ? origin : nodeSets.added.get(pod.nodeName);
  return pool?.operation.rollback ? undefined : pool;
}

function failForSlowPod(pool: PoolContext, { workloadId }: PodMove, pod: Pod): void {
  const message =
    `${workloadId} did not recover within ${formatDuration(pool.spec.rollout.readyTimeout)} of its move: ` +
    `${describePod(pod)}. Fix the image or the workload, or raise rollout.readyTimeout.`;
  failPoolForPods(pool, [pod], message);
}

/** A Pending pod that waits for a server is not timed, because the server has its own timeout. */
const awaitsServer = ({ bounds, membership }: PoolContext, { nodeName }: Pod): boolean =>
  nodeName === undefined && (bounds.booting > 0 || membership.removing.length > 0);

function awaitPod(pool: PoolContext, move: PodMove, pod: Pod): void {
  const describe = (): string => `${move.workloadId} to recover: ${describePod(pod)}`;
  const timer = { key: `recover ${pod.uid}`, limitMs: pool.spec.rollout.readyTimeout };
  const wait = { needsAttention: pod.restarts > 0, describe, ...(!awaitsServer(pool, pod) && timer) };
  if (pool.plan.wait({ reason: "WorkloadNotReady", ...wait })) failForSlowPod(pool, move, pod);
}

/** Stops when a workload cannot create its pod, as under a full ResourceQuota. A rollback would not help with that. */
function stopForShortfall({ plan, spec, snapshot }: PoolContext, { workloadId }: PodMove): void {
  const createError = snapshot.cluster.workloads.get(workloadId)?.createError;
  const cause =
    createError === undefined
      ? "Check its events."
      : `It cannot create a pod: ${asSentence(createError)} Put that right.`;
  const waited = formatDuration(spec.rollout.readyTimeout);
  plan.fail(
    "WorkloadNotReady",
    `${workloadId} still lacks a Ready pod ${waited} after its move began. ${cause}`,
    "stop",
  );
}

/** Returns false once a shortfall that the rollout did not cause has been waited for long enough. */
function awaitWorkload(
  context: AttributionContext,
  origin: PoolContext,
  move: PodMove,
  unready: readonly Pod[],
): boolean {
  const { plan, spec, operation } = origin;
  const { workloadId, baseline, lastAt } = move;
  const attributed = unready.flatMap((pod) => {
    const pool = responsiblePool(context, origin, pod);
    return pool ? [{ pool, pod }] : [];
  });
  const isUnrelated = isFailureUnrelatedToNodes(
    context,
    origin,
    attributed.length > 0 ? attributed.map(({ pod }) => pod) : unready,
  );
  const failing = isUnrelated ? [] : attributed;
  for (const { pool, pod } of failing) awaitPod(pool, move, pod);
  if (failing.some(({ pool, pod }) => awaitsServer(pool, pod))) return true;
  // This timer belongs to the workload, because an owner that keeps replacing its pods would keep resetting theirs.
  if (!plan.runTimer(`short ${workloadId}`, spec.rollout.readyTimeout, lastAt)) {
    const createError = context.snapshot.cluster.workloads.get(workloadId)?.createError;
    const describe = (): string =>
      `${workloadId} to have ${baseline} Ready again${createError ? `: ${createError}` : ""}`;
    if (failing.length === 0)
      plan.wait({ reason: "WorkloadNotReady", needsAttention: createError !== undefined, describe });
    return true;
  }
  const [first] = failing;
  if (first) failForSlowPod(first.pool, move, first.pod);
  else if (unready.length === 0 && !operation.rollback) stopForShortfall(origin, move);
  else
    plan.warn(
      "WorkloadNotReady",
      `${workloadId} is still short of pods ${formatDuration(spec.rollout.readyTimeout)} after its move. Check its events.`,
    );
  return plan.failure !== undefined || first !== undefined;
}

/**
 * Nothing says how many pods an operator wants. One that makes no replacement is not waited for long, unless the wait
 * protects pods of its that have yet to move.
 */
function isGivenUpByOwner(
  { nodeSets }: AttributionContext,
  { plan }: PoolContext,
  move: PodMove,
  pods: readonly Pod[],
): boolean {
  if (move.evictedPods.at(-1)?.owner?.kind !== "Custom") return false;
  if (pods.some((pod) => !isHealthy(pod) || nodeSets.leaving.has(pod.nodeName ?? ""))) return false;
  if (!plan.runTimer(`replace ${move.workloadId}`, REPLACEMENT_TIMEOUT_MS)) return false;
  plan.warn("WorkloadNotReady", `${move.workloadId} has not replaced an evicted pod, and is no longer waited for.`);
  return true;
}

export function trackRecovery(
  context: AttributionContext,
  health: WorkloadHealth,
  pools: readonly PoolContext[],
): WorkloadRecovery {
  const { snapshot } = context;
  const byName = new Map(pools.map((pool) => [pool.name, pool]));
  const missingPods = new Map<string, number>();
  const inFlight = new Map<PoolContext, number>();
  const nodesKeptForRollback = new Set<string>();
  for (const move of snapshot.expectations.pendingMoves()) {
    const id = move.workloadId;
    const healthy = health.healthy(id);
    if (healthy >= move.baseline) continue;
    const origin = byName.get(move.pool);
    const lacking = Math.min(move.baseline, health.desired(id)) - healthy;
    if (!origin || lacking <= 0) continue;
    const pods = [...(snapshot.cluster.replicas.get(id)?.pods ?? [])];
    if (isGivenUpByOwner(context, origin, move, pods)) continue;
    if (
      !awaitWorkload(
        context,
        origin,
        move,
        pods.filter((pod) => isLive(pod) && !pod.ready),
      )
    )
      continue;
    missingPods.set(id, lacking);
    inFlight.set(origin, (inFlight.get(origin) ?? 0) + lacking);
    if (pods.some((pod) => isHealthyOnStayingNode(context, origin, pod))) continue;
    for (const { nodeName = "" } of move.evictedPods) nodesKeptForRollback.add(nodeName);
  }
  return { missingPods, inFlight, nodesKeptForRollback };
}

/** The pod is healthy on a node that stays, which has to be a new node if the pool has a new template. */
function isHealthyOnStayingNode({ nodeSets }: AttributionContext, { hasNewTemplate }: PoolContext, pod: Pod): boolean {
  const { nodeName = "" } = pod;
  return isHealthy(pod) && (hasNewTemplate ? nodeSets.added.has(nodeName) : !nodeSets.leaving.has(nodeName));
}
