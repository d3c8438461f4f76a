/** How many pods may be on their way to an image at once. It widens as they prove healthy there. */
import type { Pod } from "../../model/cluster.ts";
import { isHealthy, podId, workloadIdOf } from "../../model/pods.ts";
import { canarySoakOf } from "../../../config/schema/pool.ts";
import type { PoolContext } from "../pool-context.ts";
import { hasNode } from "../pool-members.ts";
import { formatDuration } from "../../../lib/text.ts";
import type { WorkloadRecovery } from "./workload-recovery.ts";

/** 1, 2, 4, 8, 16, and then four for each healthy pod: doubling further would stake a whole cluster on a few pods. */
export const windowSizeFor = (healthyPods: number): number => Math.max(1, Math.min(2 ** healthyPods, 4 * healthyPods));

export interface SlowStartWindow {
  /** Healthy pods on the new nodes, or 0 until one of them has stayed so for `canarySoak`. */
  healthyPods: number;
  used: number;
  /** A moved pod that is healthy, while there is no evidence yet. */
  canary: Pod | undefined;
}

/** It has been healthy for `canarySoak`. One that never stays so for long is waited for `readyTimeout` more at most. */
export function awaitPodSoak({ plan, spec, snapshot: { expectations } }: PoolContext, pod: Pod): boolean {
  const { lastAt = Infinity } = expectations.moves.get(workloadIdOf(pod)) ?? {};
  const since = Math.min(expectations.history.readySince(pod), lastAt + spec.rollout.readyTimeout);
  return isHealthy(pod) && plan.waitUntil(since + canarySoakOf(spec.rollout));
}

/** Where no pod can go first without harm, the new nodes and their DaemonSets have to stand for the canary. */
export const awaitNodeSoak = ({ plan, spec, membership }: PoolContext): boolean =>
  membership.staying.some(
    ({ readiness, nodeState }) =>
      readiness !== "proving" && plan.waitUntil((nodeState?.since ?? 0) + canarySoakOf(spec.rollout)),
  );

export const podsOnNewNodes = ({ membership, snapshot }: PoolContext): IteratorObject<Pod> =>
  membership.staying
    .values()
    .filter(hasNode)
    .flatMap(({ node }) => snapshot.cluster.loadOf(node.name).movable.keys());

function slowStartWindowOf(pools: readonly PoolContext[], { inFlight }: WorkloadRecovery): SlowStartWindow {
  const sumOf = (count: (pool: PoolContext) => number): number => pools.reduce((sum, pool) => sum + count(pool), 0);
  const used = sumOf((pool) => inFlight.get(pool) ?? 0);
  if (pools.some((pool) => podsOnNewNodes(pool).some((pod) => awaitPodSoak(pool, pod)))) {
    const healthyPods = sumOf(({ membership, snapshot }) =>
      membership.staying.reduce((sum, { node }) => sum + snapshot.cluster.loadOf(node?.name ?? "").healthy, 0),
    );
    return { healthyPods, used, canary: undefined };
  }
  // Other people's pods may be too short-lived ever to soak, so they do not take the canary's place.
  const [canary] = pools.flatMap(
    (pool) =>
      podsOnNewNodes(pool).find((pod) => isHealthy(pod) && pool.snapshot.expectations.moves.has(workloadIdOf(pod))) ??
      [],
  );
  return { healthyPods: 0, used, canary };
}

/** Pools that are heading for one image share a window. Those whose new nodes are not on trial have none. */
export function slowStartWindowsOf(
  pools: readonly PoolContext[],
  recovery: WorkloadRecovery,
): Map<PoolContext, SlowStartWindow> {
  const withNewTemplate = pools.filter((pool) => pool.hasNewTemplate && pool.bounds.proven > 0);
  const windows = new Map<PoolContext, SlowStartWindow>();
  for (const sameImage of Map.groupBy(withNewTemplate, ({ operation }) => operation.target?.imageId).values()) {
    const window = slowStartWindowOf(sameImage, recovery);
    for (const pool of sameImage) windows.set(pool, window);
  }
  return windows;
}

export function awaitCanary({ plan, spec }: PoolContext, canary: Pod): void {
  const soak = formatDuration(canarySoakOf(spec.rollout));
  plan.wait({ reason: "Soaking", describe: () => `the canary, pod ${podId(canary)}, to stay healthy for ${soak}` });
}
