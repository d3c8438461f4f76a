/** Checks the workloads before the last old node goes, and again before a rollout is done. */
import { isLive } from "../../model/pods.ts";
import { canarySoakOf } from "../../../config/schema/base-pool.ts";
import { isFailureUnrelatedToNodes, type AttributionContext } from "../drain/failure-attribution.ts";
import { checkFailedPods, replacesImage } from "../drain/failing-pods.ts";
import { WorkloadHealth } from "../drain/workload-health.ts";
import { updateOperation, type PoolContext } from "../pool-context.ts";
import type { Wait } from "../reconcile-plan.ts";
import { formatDuration, formatList } from "../../../lib/text.ts";
import { describePod, failPoolForPods } from "../drain/fail-pool.ts";

interface Shortfall {
  readonly id: string;
  readonly healthy: number;
  readonly wanted: number;
}

/** Tells whether somebody else has deleted one of the pool's earlier servers, before or during the operation. */
function hasLostServer({ operation, membership }: PoolContext): boolean {
  const present = new Set(membership.groups.flatMap(({ members }) => members.map(({ id }) => id)));
  const { established, startSize, removed, removedNew = 0 } = operation;
  const gone = Math.max(established.length, startSize) - established.filter((id) => present.has(id)).length;
  return gone > removed - removedNew;
}

function shortfallsIn({ snapshot }: AttributionContext, pool: PoolContext): Shortfall[] {
  const { cluster, expectations } = snapshot;
  const health = new WorkloadHealth(snapshot);
  // The lost server's pods may have been down when this run began, so the start of the operation is what counts.
  const isFromOperationStart = hasLostServer(pool);
  return [...expectations.healthyBefore].flatMap(([id, atRunStart]) => {
    const before = isFromOperationStart ? Math.max(atRunStart, pool.operation.degraded[id] ?? Infinity) : atRunStart;
    const declared = cluster.workloads.get(id)?.replicas ?? cluster.replicas.get(id)?.live ?? 0;
    const wanted = Math.min(before, declared - health.queued(id));
    const healthy = health.healthy(id);
    return healthy < wanted ? [{ id, healthy, wanted }] : [];
  });
}

const describe = ({ id, healthy, wanted }: Shortfall): string => `${id} (${healthy} of ${wanted} Ready)`;

function failForShortfalls(context: AttributionContext, pool: PoolContext, shortfalls: readonly Shortfall[]): void {
  const { snapshot, nodeSets } = context;
  const waited = formatDuration(pool.spec.rollout.readyTimeout);
  for (const { id } of shortfalls) {
    const pods = [...(snapshot.cluster.replicas.get(id)?.pods ?? [])];
    const failing = pods.filter((pod) => isLive(pod) && !pod.ready && nodeSets.added.get(pod.nodeName ?? "") === pool);
    const [first] = failing;
    if (!first || isFailureUnrelatedToNodes(context, pool, failing)) continue;
    const message = `${id} did not recover within ${waited} on the new nodes: ${describePod(first)}. Fix the image or the workload.`;
    return failPoolForPods(pool, failing, message);
  }
  const counts = Object.fromEntries(shortfalls.map(({ id, healthy }) => [id, healthy]));
  updateOperation(pool, ({ degraded }) => ({ degraded: { ...degraded, ...counts } }));
  pool.plan.fail(
    "WorkloadNotReady",
    `The rollout is not done, as these were healthy before it and have not been for ${waited}: ` +
      `${formatList(shortfalls.map(describe))}. The new nodes do not seem to be the cause. Look into it. ` +
      "The next run finishes the rollout with them as they are.",
    "stop",
  );
}

/** A rollback after a failure claims no success, and a pool that is deleted may take its workloads with it. */
function hasDisplacedPods(pool: PoolContext): boolean {
  const { name, operation, snapshot, plan } = pool;
  if (operation.rollback?.cause !== undefined || plan.state.goal.kind !== "apply") return false;
  // The pods of a server that is off, or that somebody else has deleted, leave with no eviction.
  return (
    operation.removed > 0 ||
    hasLostServer(pool) ||
    snapshot.expectations.moves.values().some(({ pool }) => pool === name)
  );
}

/** Returns true once the last moved pods have soaked, and every workload is as healthy as it was before. */
export function runFinalCheck(context: AttributionContext, pool: PoolContext): boolean {
  const { plan, spec, bounds } = pool;
  if (bounds.proven === 0 || !(replacesImage(pool) || hasDisplacedPods(pool))) return true;
  const soakMs = canarySoakOf(spec.rollout);
  if (replacesImage(pool) && !plan.waitUntil(context.snapshot.expectations.recoveredAt + soakMs)) {
    plan.wait({
      reason: "Soaking",
      describe: () => `the last moved pods to stay healthy for ${formatDuration(soakMs)}`,
    });
    return false;
  }
  // One failed pod is enough here, because there is no time left to see whether it was bad luck.
  checkFailedPods(context, pool, 1);
  if (plan.hasFailed()) return false;
  const shortfalls = shortfallsIn(context, pool);
  if (shortfalls.length === 0) return true;
  const limitMs = spec.rollout.readyTimeout;
  const timedOut: Shortfall[] = [];
  for (const shortfall of shortfalls) if (plan.runTimer(`unhealthy ${shortfall.id}`, limitMs)) timedOut.push(shortfall);
  if (timedOut.length > 0) failForShortfalls(context, pool, timedOut);
  // In a large cluster some workload is always being deployed, so shortfalls that only take turns pass in the end.
  const wait: Wait = {
    reason: "WorkloadNotReady",
    key: "final check",
    limitMs: 2 * limitMs,
    describe: () => `${formatList(shortfalls.map(describe))} to be healthy again`,
  };
  return plan.wait(wait) && timedOut.length === 0;
}
