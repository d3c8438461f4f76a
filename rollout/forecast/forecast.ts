/** What the engine would do with these goals. Nothing outside the in-memory model is touched. */
import { RolloutError } from "../errors.ts";
import { ClusterIndex } from "../index/cluster-index.ts";
import { Stall } from "../simulation/clock.ts";
import { admitAll } from "./admission.ts";
import { changeOf, describeChange } from "./change.ts";
import { estimate, LIMITS } from "./estimate.ts";
import type { PlanParts, PoolPlan } from "./plan.ts";
import { nameOf, type Scene, type Task } from "./scene.ts";

/** A task must come after those that it waits for. */
export async function forecast(scene: Scene, tasks: readonly Task[], limits = LIMITS): Promise<PlanParts> {
  const cluster = new ClusterIndex();
  for (const object of scene.objects) cluster.apply(object);
  const changes = admitAll(scene, cluster, tasks).map((admission) => changeOf(scene, cluster, admission));
  const pools = changes.map((change) => describeChange(scene, cluster, change));
  const admitted = changes.filter(({ faults }) => faults.length === 0);
  if (admitted.length === 0) return { pools };
  try {
    const { pools: times, ...rest } = await estimate(scene, cluster, admitted, limits);
    const timed = pools.map((pool): PoolPlan => {
      const own = times.get(pool.name);
      return { ...pool, ...own, warnings: [...new Set([...pool.warnings, ...(own?.warnings ?? [])])] };
    });
    return { ...rest, pools: timed };
  } catch (error) {
    if (!(error instanceof Stall || error instanceof RolloutError)) throw error;
    return {
      pools: pools.map((pool) => (pool.verdict === "ready" ? { ...pool, verdict: "partial" } : pool)),
      gaps: [`No time could be estimated for ${admitted.map(nameOf).join(", ")}. ${error.message}`],
    };
  }
}
