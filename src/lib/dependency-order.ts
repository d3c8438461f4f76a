/** The order of pools that wait for one another. The config, the plan and every front end use these rules. */

interface PoolWithDependencies {
  readonly name: string;
  readonly dependsOn: readonly string[];
}

/** Returns all that `direct` leads to, directly or not. */
export function transitiveDependencies<Pool>(
  direct: readonly Pool[],
  dependenciesOf: (pool: Pool) => readonly Pool[],
): Set<Pool> {
  const found = new Set(direct);
  // A set's iterator also visits what is added on the way.
  for (const dependency of found) for (const other of dependenciesOf(dependency)) found.add(other);
  return found;
}

/** Returns the pools that wait for this one, directly or not, in the order of `pools`. */
export function dependentsOf<Pool extends PoolWithDependencies>(dependency: string, pools: readonly Pool[]): Pool[] {
  const direct = (name: string): readonly string[] => pools.find((pool) => pool.name === name)?.dependsOn ?? [];
  return pools.filter(({ dependsOn }) => transitiveDependencies(dependsOn, direct).has(dependency));
}

export interface SortedPools<Pool> {
  /** Each pool comes after its dependencies, and otherwise keeps its position. */
  readonly sorted: readonly Pool[];
  /** Each cycle begins and ends with the same name, as in a, b, a. */
  readonly cycles: readonly (readonly [string, ...string[]])[];
}

export function sortByDependencies<Pool extends PoolWithDependencies>(pools: readonly Pool[]): SortedPools<Pool> {
  const sorted = new Set<Pool>();
  const cycles: [string, ...string[]][] = [];
  const visit = (pool: Pool, path: readonly string[]): void => {
    if (sorted.has(pool)) return;
    if (path.includes(pool.name)) {
      cycles.push([pool.name, ...path.slice(path.indexOf(pool.name) + 1), pool.name]);
      return;
    }
    for (const dependency of pools.filter(({ name }) => pool.dependsOn.includes(name)))
      visit(dependency, [...path, pool.name]);
    sorted.add(pool);
  };
  for (const pool of pools) visit(pool, []);
  return { sorted: [...sorted], cycles };
}

export type DependencyState = "done" | "failed" | "unfinished";

/** A pool may start when this returns undefined. A failed dependency comes first, because it ends the wait for good. */
export const blockingDependency = <Pool>(
  dependencies: readonly Pool[],
  stateOf: (pool: Pool) => DependencyState,
): Pool | undefined =>
  dependencies.find((pool) => stateOf(pool) === "failed") ??
  dependencies.find((pool) => stateOf(pool) === "unfinished");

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
    const failed = blockingDependency(dependencies, (dependency) =>
      succeeded[dependencies.indexOf(dependency)] === false ? "failed" : "done",
    );
    if (failed === undefined) return callbacks.run(pool);
    callbacks.skip(pool, failed);
    return false;
  };
  for (const pool of pools) results.set(pool, runWhenReady(pool));
  await Promise.all(results.values());
}
