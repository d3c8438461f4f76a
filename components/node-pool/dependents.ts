/** Tells each pool which pools wait for it, so that it moves no pod onto nodes that are next to go. */
import { setImmediate } from "node:timers/promises";
import type { PoolSketch } from "../../src/service/requests.ts";
import type { NodePoolArgs } from "./args.ts";
import { hasOutputs } from "../outputs.ts";

interface Entry {
  readonly cluster: unknown;
  /** Every pool that this one waits for, directly or not. */
  readonly leaders: ReadonlySet<Entry>;
  readonly followers: PoolSketch[];
}

/** A sketch is stored in the clear, so it has no user data and no secrets. */
const SKETCHED_NOVA_KEYS = ["networks", "securityGroups", "keyPair", "serverGroup", "zones", "bootVolume", "hybrid"];

const entries = new WeakMap<object, Entry>();

/** Outputs are left out: one that came from the leader would have each pool wait for the other. */
export function sketchOf(name: string, args: NodePoolArgs): PoolSketch {
  const { image, flavor, magnumLabels = {}, renamedFrom } = args;
  const novaEntries = Object.entries(args.nova ?? {}).filter(([key]) => SKETCHED_NOVA_KEYS.includes(key));
  const nova = novaEntries.length > 0 ? Object.fromEntries(novaEntries) : undefined;
  const plain = Object.entries({ image, flavor, magnumLabels, renamedFrom, nova }).filter(
    ([, value]) => value !== undefined && !hasOutputs(value),
  );
  return { name, ...Object.fromEntries(plain) };
}

const areDifferentTexts = (a: unknown, b: unknown): boolean =>
  typeof a === "string" && typeof b === "string" && a !== b;

/** Records a pool, and resolves to its followers once the program has had its turn to declare them. */
export async function registerPool(
  pool: object,
  { sketch, cluster, dependsOn }: { sketch: PoolSketch; cluster: unknown; dependsOn: unknown },
): Promise<PoolSketch[]> {
  const direct = [dependsOn].flat().flatMap((resource) => entries.get(resource as object) ?? []);
  const leaders = new Set(direct.flatMap((leader) => [leader, ...leader.leaders]));
  for (const leader of leaders) if (!areDifferentTexts(leader.cluster, cluster)) leader.followers.push(sketch);
  const followers: PoolSketch[] = [];
  entries.set(pool, { cluster, leaders, followers });
  await setImmediate();
  return [...followers];
}
