/** Limits how many pods move to a new image at once. The window widens as pods become healthy there. */
import type { Pod } from "../../model/cluster.ts";
import { isHealthy, podId, workloadIdOf } from "../../model/pods.ts";
import { canarySoakOf } from "../../../config/schema/base-pool.ts";
import type { PoolContext } from "../pool-context.ts";
import { formatDuration } from "../../../lib/text.ts";
import type { WorkloadRecovery } from "./workload-recovery.ts";

/**
 * With 0, 1, 2, 3 and 4 healthy pods, 1, 2, 4, 8 and 16 may move at once. After that it is four for each healthy pod,
 * so 10 allow 40, because further doubling would stake a whole cluster on a few pods.
 */
export const windowSizeFor = (healthyPods: number): number => Math.max(1, Math.min(2 ** healthyPods, 4 * healthyPods));

export interface SlowStartWindow {
  /** Healthy pods on the new nodes, or 0 until one of them has stayed so for `canarySoak`. */
  healthyPods: number;
  used: number;
  /** This moved pod is healthy, and no pod has finished its soak yet. */
  canary: Pod | undefined;
}

export type SlowStartStage = "canary" | "narrow" | "wide";

/** From this many healthy pods on, the window no longer doubles with each. */
const WIDE_FROM_PODS = 4;

export function slowStartStageOf(windows: Iterable<SlowStartWindow>): SlowStartStage {
  const fewest = Math.min(...[...windows].map(({ healthyPods }) => healthyPods));
  if (fewest === 0) return "canary";
  return fewest < WIDE_FROM_PODS ? "narrow" : "wide";
}

/**
 * Returns true once the pod has been healthy for `canarySoak`, and until then asks to be woken at that time. A pod that
 * never stays healthy for long is waited for at most `readyTimeout` more.
 */
export function awaitPodSoak({ plan, spec, snapshot: { expectations } }: PoolContext, pod: Pod): boolean {
  const { lastAt = Infinity } = expectations.moves.get(workloadIdOf(pod)) ?? {};
  const since = Math.min(expectations.history.readySince(pod), lastAt + spec.rollout.readyTimeout);
  return isHealthy(pod) && plan.waitUntil(since + canarySoakOf(spec.rollout));
}

/** Soaks the new nodes and their DaemonSets in place of a canary, for when no pod can move first without harm. */
export const awaitNodeSoak = ({ plan, spec, membership }: PoolContext): boolean =>
  membership.staying.some(
    ({ readiness, nodeState }) =>
      readiness !== "proving" && plan.waitUntil((nodeState?.since ?? 0) + canarySoakOf(spec.rollout)),
  );

export const podsOnNewNodes = ({ membership }: PoolContext): IteratorObject<Pod> =>
  membership.staying.values().flatMap(({ load }) => load.movable.keys());

function advanceSlowStartWindow(pools: readonly PoolContext[], { inFlight }: WorkloadRecovery): SlowStartWindow {
  const sumOf = (count: (pool: PoolContext) => number): number => pools.reduce((sum, pool) => sum + count(pool), 0);
  const used = sumOf((pool) => inFlight.get(pool) ?? 0);
  if (pools.some((pool) => podsOnNewNodes(pool).some((pod) => awaitPodSoak(pool, pod)))) {
    const healthyPods = sumOf(({ membership }) => membership.staying.reduce((sum, { load }) => sum + load.healthy, 0));
    return { healthyPods, used, canary: undefined };
  }
  // Pods that the rollout did not move may be too short-lived to finish a soak, so none of them is the canary.
  const [canary] = pools.flatMap(
    (pool) =>
      podsOnNewNodes(pool).find((pod) => isHealthy(pod) && pool.snapshot.expectations.moves.has(workloadIdOf(pod))) ??
      [],
  );
  return { healthyPods: 0, used, canary };
}

/** Pools that move to the same image share a window. A pool with no new image to try has none. */
export function advanceSlowStartWindows(
  pools: readonly PoolContext[],
  recovery: WorkloadRecovery,
): Map<PoolContext, SlowStartWindow> {
  const withNewTemplate = pools.filter((pool) => pool.hasNewTemplate && pool.bounds.proven > 0);
  const windows = new Map<PoolContext, SlowStartWindow>();
  for (const sameImage of Map.groupBy(withNewTemplate, ({ operation }) => operation.target?.imageId).values()) {
    const window = advanceSlowStartWindow(sameImage, recovery);
    for (const pool of sameImage) windows.set(pool, window);
  }
  return windows;
}

export function awaitCanary({ plan, spec }: PoolContext, canary: Pod): void {
  const soak = formatDuration(canarySoakOf(spec.rollout));
  plan.wait({ reason: "Soaking", describe: () => `the canary, pod ${podId(canary)}, to stay healthy for ${soak}` });
}
