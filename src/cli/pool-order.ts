/** The order of pools. Pure. */
import type { PoolSketch } from "../service/requests.ts";
import type { ConfiguredPool } from "../config/stack-config.ts";

type Linked = Pick<ConfiguredPool, "name" | "dependsOn">;

/** The pools that wait for this one, directly or not. `pools` must be in dependency order. */
export function followersOf<Pool extends Linked>(leader: string, pools: readonly Pool[]): Pool[] {
  const waiting = new Set([leader]);
  return pools.filter(({ name, dependsOn }) => dependsOn.some((other) => waiting.has(other)) && waiting.add(name));
}

export function sketchOf({ name, settings }: ConfiguredPool): PoolSketch {
  const { image, flavor, magnumLabels = {}, renamedFrom } = settings;
  return { name, image, flavor, magnumLabels, renamedFrom };
}

export interface Turns<Pool> {
  /** Each must come before `pool` in the list. */
  waitsFor(pool: Pool): readonly Pool[];
  /** Resolves to whether it succeeded. */
  run(pool: Pool): Promise<boolean>;
  skip(pool: Pool, failed: Pool): void;
}

/** Starts each pool as soon as all that it waits for have succeeded. */
export async function takeTurns<Pool>(pools: readonly Pool[], turns: Turns<Pool>): Promise<void> {
  const endings = new Map<Pool, Promise<boolean>>();
  const take = async (pool: Pool): Promise<boolean> => {
    const leaders = turns.waitsFor(pool);
    const succeeded = await Promise.all(leaders.flatMap((leader) => endings.get(leader) ?? []));
    const failed = leaders[succeeded.indexOf(false)];
    if (failed === undefined) return turns.run(pool);
    turns.skip(pool, failed);
    return false;
  };
  for (const pool of pools) endings.set(pool, take(pool));
  await Promise.all(endings.values());
}
