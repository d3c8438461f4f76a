import * as pulumi from "@pulumi/pulumi";
import { ACCESS_KEYS, CONFIG_PREFIX } from "../../src/config/keys.ts";
import { readStackConfig } from "../../src/config/stack-config.ts";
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

/** Declares a NodePool for each pool in the stack's config, or fails the program with every error in it. */
export function declareConfiguredPools(): Record<string, PoolOutputs> {
  const values = ownConfig();
  const { pools, errors: found } = readStackConfig(values);
  const errors = [...stackFileErrors(stackFileIn(process.cwd(), pulumi.getStack()), values), ...found];
  if (errors.length > 0) {
    throw userError(["Nothing was changed. Fix the stack's config:", ...errors].join("\n  "));
  }
  for (const warning of stackConfigWarnings(values)) void pulumi.log.warn(warning);

  const access = Object.fromEntries(
    ACCESS_KEYS.filter((key) => key in values).map((key) => [
      key,
      isSecret(key) ? pulumi.secret(values[key]) : values[key],
    ]),
  );
  // The cast is safe because the schema has accepted these settings, and the provider parses them with the same schema.
  const checked = pools.map((pool) => ({ ...pool, args: { ...pool.settings, ...access } as unknown as NodePoolArgs }));
  const summaries = checked.map(({ name, args }) => poolSummaryOf(name, args));
  const declared = new Map<string, NodePool>();
  for (const { name, args, dependsOn } of checked) {
    const siblings = summaries.filter((summary) => summary.name !== name);
    // Pulumi says only that `pools` holds a secret, not where.
    const configured: StackConfigPoolArgs = { ...args, [FROM_CONFIG]: { secret: isSecret("pools"), siblings } };
    const dependencies = dependsOn.flatMap((dependency) => declared.get(dependency) ?? []);
    declared.set(name, new NodePool(name, configured, { dependsOn: dependencies }));
  }
  return Object.fromEntries(
    [...declared].map(([name, { generation, imageId, nodes, lastRollout, held }]) => [
      name,
      { generation, imageId, nodes, lastRollout, held },
    ]),
  );
}
