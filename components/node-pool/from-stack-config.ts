import * as pulumi from "@pulumi/pulumi";
import { ACCESS_KEYS, CONFIG_PREFIX } from "../../src/config/keys.ts";
import { type ConfiguredCluster, readFleetConfig } from "../../src/config/fleet-config.ts";
import { qualifiedName, resourceNameOf } from "../../src/config/fleet-promotion.ts";
import { parsePool } from "../../src/config/schema/pool.ts";
import { stackConfigWarnings, stackFileErrors, stackFileIn } from "../../src/config/stack-file.ts";
import type { NodePoolArgs } from "./args.ts";
import { type StackConfigPoolArgs, FROM_CONFIG } from "./stack-config-args.ts";
import { poolSummaryOf } from "./dependents.ts";
import { NodePool } from "./node-pool.ts";
import { userError } from "../user-error.ts";

export type PoolOutputs = Pick<NodePool, "generation" | "imageId" | "nodes" | "lastRollout" | "held">;

/** The SDK has `isConfigSecret` but does not declare it. If it is ever removed, every key counts as secret. */
function isSecret(key: string): boolean {
  const runtime = pulumi.runtime as { isConfigSecret?: (key: string) => boolean };
  return runtime.isConfigSecret?.(CONFIG_PREFIX + key) ?? true;
}

function ownConfig(): Record<string, string> {
  const own = Object.entries(pulumi.runtime.allConfig()).filter(([key]) => key.startsWith(CONFIG_PREFIX));
  return Object.fromEntries(own.map(([key, value]) => [key.slice(CONFIG_PREFIX.length), value]));
}

function declareCluster(cluster: ConfiguredCluster, declared: Map<string, NodePool>): void {
  const { values, pools, upstreams } = cluster;
  // Pulumi says only that a map holds a secret, not where.
  const hasSecretClusters = cluster.name !== undefined && isSecret("clusters");
  const access = Object.fromEntries(
    ACCESS_KEYS.filter((key) => key in values).map((key) => [
      key,
      hasSecretClusters || isSecret(key) ? pulumi.secret(values[key]) : values[key],
    ]),
  );
  // The cast is safe because the schema has accepted these settings, and the provider parses them with the same schema.
  const checked = pools.map((pool) => ({ ...pool, args: { ...pool.settings, ...access } as unknown as NodePoolArgs }));
  const summaries = checked.map(({ name, args }) => poolSummaryOf(name, args));
  for (const { name, args, settings, dependsOn } of checked) {
    const siblings = summaries.filter((summary) => summary.name !== name);
    const config = { secret: hasSecretClusters || isSecret("pools"), siblings, cluster: cluster.name };
    const configured: StackConfigPoolArgs = { ...args, name, [FROM_CONFIG]: config };
    // Pulumi skips a pool whose dependency fails. That ends a wait which could not end otherwise, but it would also
    // keep a pool that returns from being resized or rolled back.
    const waits = parsePool(name, settings).rollout.whenHeld === "wait";
    const earlier = [
      ...dependsOn.map((pool) => resourceNameOf(cluster.name, pool)),
      ...(waits ? (upstreams.get(name) ?? []).map(qualifiedName) : []),
    ];
    const resourceName = resourceNameOf(cluster.name, name);
    const aliases = cluster.wasOnlyCluster && resourceName !== name ? [{ name }] : [];
    const opts = { dependsOn: earlier.flatMap((other) => declared.get(other) ?? []), aliases };
    declared.set(resourceName, new NodePool(resourceName, configured, opts));
  }
}

/**
 * Declares a NodePool for each pool in the stack's config, or fails the program with every error in it. With
 * `clusters`, the result's keys are `cluster/pool`.
 */
export function declareConfiguredPools(): Record<string, PoolOutputs> {
  const values = ownConfig();
  const { clusters, errors: found } = readFleetConfig(values);
  const errors = [...stackFileErrors(stackFileIn(process.cwd(), pulumi.getStack()), values), ...found];
  if (errors.length > 0) {
    throw userError(["Nothing was changed. Fix the stack's config:", ...errors].join("\n  "));
  }
  for (const warning of stackConfigWarnings(values)) void pulumi.log.warn(warning);
  const declared = new Map<string, NodePool>();
  for (const cluster of clusters) declareCluster(cluster, declared);
  return Object.fromEntries(
    [...declared].map(([name, { generation, imageId, nodes, lastRollout, held }]) => [
      name,
      { generation, imageId, nodes, lastRollout, held },
    ]),
  );
}
