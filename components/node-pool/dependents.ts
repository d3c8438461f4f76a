/** Tells each pool which pools wait for it, so that it moves no pod onto nodes that are next to go. */
import { setImmediate } from "node:timers/promises";
import type { PartialPoolConfig } from "../../src/service/index.ts";
import { type ClusterArgs, mayBeSameCluster } from "./access.ts";
import type { NodePoolArgs } from "./args.ts";
import { hasOutputs } from "../outputs.ts";
import { transitiveDependencies } from "../../src/lib/dependency-order.ts";

interface RegisteredPool {
  readonly cluster: ClusterArgs;
  readonly dependencies: readonly RegisteredPool[];
  readonly dependents: PartialPoolConfig[];
}

/** A summary is stored unencrypted, so it has no user data and no secrets. */
const SUMMARY_NOVA_KEYS = ["networks", "securityGroups", "keyPair", "serverGroup", "zones", "bootVolume", "hybrid"];

const registeredPools = new WeakMap<object, RegisteredPool>();

/**
 * Outputs are left out, because one that came from a dependency would make each of the two pools wait for the other.
 */
export function poolSummaryOf(name: string, args: NodePoolArgs): PartialPoolConfig {
  const { image, flavor, revision, magnumLabels = {}, renamedFrom } = args;
  const novaEntries = Object.entries(args.nova ?? {}).filter(([key]) => SUMMARY_NOVA_KEYS.includes(key));
  const nova = novaEntries.length > 0 ? Object.fromEntries(novaEntries) : undefined;
  const plain = Object.entries({ image, flavor, revision, magnumLabels, renamedFrom, nova }).filter(
    ([, value]) => value !== undefined && !hasOutputs(value),
  );
  return { name, ...Object.fromEntries(plain) };
}

/** Records a pool, and resolves to its dependents once the program has had a chance to declare them. */
export async function registerPool(
  pool: object,
  { summary, cluster, dependsOn }: { summary: PartialPoolConfig; cluster: ClusterArgs; dependsOn: unknown },
): Promise<PartialPoolConfig[]> {
  const direct = [dependsOn].flat().flatMap((resource) => registeredPools.get(resource as object) ?? []);
  for (const dependency of transitiveDependencies(direct, ({ dependencies }) => dependencies))
    if (mayBeSameCluster(dependency.cluster, cluster)) dependency.dependents.push(summary);
  const dependents: PartialPoolConfig[] = [];
  registeredPools.set(pool, { cluster, dependencies: direct, dependents });
  await setImmediate();
  return [...dependents];
}
