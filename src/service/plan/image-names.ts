import type { PlanGeneration, PoolPlan } from "../../engine/forecast/plan.ts";
import type { Catalog } from "../../engine/ports.ts";

/** An image that Glance no longer has keeps the name that a config gave it, if any did. */
export function withImageNames(catalog: Catalog, pools: readonly PoolPlan[]): Promise<PoolPlan[]> {
  const named = async (generation: PlanGeneration | null): Promise<PlanGeneration | null> => {
    const image = generation?.imageId ? await catalog.image(generation.imageId).catch(() => undefined) : undefined;
    return generation && image ? { ...generation, imageName: image.name } : generation;
  };
  return Promise.all(pools.map(async (pool) => ({ ...pool, from: await named(pool.from), to: await named(pool.to) })));
}
