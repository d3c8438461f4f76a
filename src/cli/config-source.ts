/** Reads the cluster's access settings and its pools from `--stack`, `--spec` or `--cluster`. */
import { parseAccess } from "../config/cluster-access.ts";
import { type ConfiguredPool, readStackConfig, STACK_KEYS } from "../config/stack-config.ts";
import type { ClusterAccess } from "../service/index.ts";
import { describeUnknownKey } from "../config/schema/objects.ts";
import { parsePool, type PoolSpec } from "../config/schema/pool.ts";
import type { CommandContext } from "./context.ts";
import { InputError } from "../config/input-error.ts";
import { type PoolOwnership, previousSpecOf, specOwnership, stackOwnership } from "../config/pool-ownership.ts";
import { PulumiStack } from "../config/pulumi-stack.ts";
import { type ConfigValues, readSpec } from "../config/spec-file.ts";

export interface ConfigSourceOptions {
  readonly stack?: string | undefined;
  readonly configFile?: string | undefined;
  readonly spec?: string | undefined;
  readonly owner?: string | undefined;
  readonly cluster?: string | undefined;
}

export interface ParsedPool extends ConfiguredPool {
  readonly spec: PoolSpec;
}

export interface DeclaredPool extends ParsedPool {
  readonly ownership: PoolOwnership;
  /** The spec that Pulumi last applied. A spec file has no state that could tell it. */
  readonly previous?: PoolSpec | undefined;
}

export interface DeclaredPools {
  /** The owner's scope, which all of these pools share. */
  readonly scope: string;
  /** Each pool comes after those that it depends on. */
  readonly pools: readonly DeclaredPool[];
}

export interface ConfigSource extends Pick<ConfigValues, "prefix"> {
  readonly access: ClusterAccess;
  readonly isStack: boolean;
  /** This is set if the agent runs all the pools, in which case there may be no kubeconfig. */
  readonly viaAgent: { readonly isNova: boolean } | undefined;
  /**
   * Throws an InputError with every error in the config. Commands that only watch or control a rollout do not call
   * this, so they work with an invalid config.
   */
  pools(): ParsedPool[];
  /** The same pools, each with its owner. */
  declaration(): Promise<DeclaredPools>;
}

async function readValues(
  options: ConfigSourceOptions,
  context: CommandContext,
): Promise<ConfigValues & { title: string }> {
  const { stack, spec, cluster, configFile } = options;
  if (spec !== undefined) return { title: spec === "-" ? "the spec" : spec, ...(await readSpec(spec, context.cwd)) };
  if (stack !== undefined) {
    return { title: `the config of stack ${stack}`, ...(await new PulumiStack(stack, context).config(configFile)) };
  }
  if (cluster !== undefined) return { title: "the arguments", values: { cluster }, prefix: "--" };
  throw new InputError("Say where the config is, with --stack NAME or --spec FILE.");
}

export async function readConfigSource(options: ConfigSourceOptions, context: CommandContext): Promise<ConfigSource> {
  const { title, values, prefix, errors: fileErrors = [] } = await readValues(options, context);
  const { pools, errors: found } = readStackConfig(values, prefix);
  const errors = [...fileErrors, ...found];
  const invalidConfigError = (lines: readonly string[]): InputError =>
    new InputError([`Fix ${title}:`, ...lines].join("\n  "));
  const { access, fieldErrors: accessErrors } = parseAccess(values);
  // Unknown keys fail every command, because a misspelt kubeconfig or cloud would fall back to the environment's.
  const unknown = Object.keys(values)
    .filter((key) => !STACK_KEYS.some((known) => known === key))
    .map((key) => ({ path: key, message: describeUnknownKey(key, STACK_KEYS) }));
  const basic = [...unknown, ...accessErrors].map(({ path, message }) => `${prefix}${path}: ${message}`);
  if (basic.length > 0) throw invalidConfigError("pools" in values ? errors : basic);

  function parsePools(): ParsedPool[] {
    if (errors.length > 0) throw invalidConfigError(errors);
    return pools.map((pool) => ({ ...pool, spec: parsePool(pool.name, pool.settings) }));
  }

  async function declaration(): Promise<DeclaredPools> {
    const parsed = parsePools();
    const { stack, owner = "default" } = options;
    if (stack === undefined) {
      const { scope } = specOwnership(owner, "").owner;
      return { scope, pools: parsed.map((pool) => ({ ...pool, ownership: specOwnership(owner, pool.name) })) };
    }
    const pulumi = new PulumiStack(stack, context);
    const [scope, resources] = await Promise.all([pulumi.fullName(), pulumi.resources()]);
    return {
      scope,
      pools: parsed.map((pool) => ({
        ...pool,
        ownership: stackOwnership(scope, resources, access, pool.spec),
        previous: previousSpecOf(resources, pool.name),
      })),
    };
  }
  const allUseAgent = pools.length > 0 && pools.every(({ settings }) => settings.agent !== undefined);
  const viaAgent = allUseAgent ? { isNova: pools.some(({ settings }) => settings.nova !== undefined) } : undefined;
  return { prefix, access, viaAgent, isStack: options.stack !== undefined, pools: parsePools, declaration };
}
