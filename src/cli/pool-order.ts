/** Runs pools in dependency order. */
import type { PartialPoolConfig } from "../service/requests.ts";
import type { ConfiguredPool } from "../config/stack-config.ts";

type PoolWithDependencies = Pick<ConfiguredPool, "name" | "dependsOn">;

/** The pools that wait for this one, directly or not. `pools` must be in dependency order. */
export function dependentsOf<Pool extends PoolWithDependencies>(dependency: string, pools: readonly Pool[]): Pool[] {
  const waiting = new Set([dependency]);
  const dependents: Pool[] = [];
  for (const pool of pools) {
    if (!pool.dependsOn.some((other) => waiting.has(other))) continue;
    waiting.add(pool.name);
    dependents.push(pool);
  }
  return dependents;
}

export function poolSummaryOf({ name, settings }: ConfiguredPool): PartialPoolConfig {
  const { image, flavor, magnumLabels = {}, renamedFrom } = settings;
  return { name, image, flavor, magnumLabels, renamedFrom };
}

export interface OrderedRunCallbacks<Pool> {
  /** Returns the pool's dependencies, each of which must come before it in the list. */
  waitsFor(pool: Pool): readonly Pool[];
  /** Resolves to whether it succeeded. */
  run(pool: Pool): Promise<boolean>;
  skip(pool: Pool, failed: Pool): void;
}

/** Starts each pool as soon as all that it waits for have succeeded. */
export async function runInDependencyOrder<Pool>(
  pools: readonly Pool[],
  callbacks: OrderedRunCallbacks<Pool>,
): Promise<void> {
  const results = new Map<Pool, Promise<boolean>>();
  const runWhenReady = async (pool: Pool): Promise<boolean> => {
    const dependencies = callbacks.waitsFor(pool);
    const succeeded = await Promise.all(dependencies.flatMap((dependency) => results.get(dependency) ?? []));
    const failed = dependencies[succeeded.indexOf(false)];
    if (failed === undefined) return callbacks.run(pool);
    callbacks.skip(pool, failed);
    return false;
  };
  for (const pool of pools) results.set(pool, runWhenReady(pool));
  await Promise.all(results.values());
}
