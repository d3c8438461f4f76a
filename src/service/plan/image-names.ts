import type { PlanGeneration, PoolPlan } from "../../engine/forecast/plan.ts";
import type { Image } from "../../engine/model/cloud.ts";

/** An image that the cloud no longer has keeps the name that a config gave it, if any did. */
export function withImageNames(
  findImage: (id: string) => Promise<Image | undefined>,
  pools: readonly PoolPlan[],
): Promise<PoolPlan[]> {
  const named = async (generation: PlanGeneration | null): Promise<PlanGeneration | null> => {
    const image = generation?.imageId ? await findImage(generation.imageId) : undefined;
    return generation && image ? { ...generation, imageName: image.name } : generation;
  };
  return Promise.all(pools.map(async (pool) => ({ ...pool, from: await named(pool.from), to: await named(pool.to) })));
}
