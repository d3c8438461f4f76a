/** Reads the clusters' access settings and their pools from `--stack`, `--spec` or `--cluster`. */
import { parseAccess } from "../config/cluster-access.ts";
import { type ConfiguredCluster, readFleetConfig } from "../config/fleet-config.ts";
import { STACK_KEYS } from "../config/stack-config.ts";
import { describeUnknownKey } from "../config/schema/objects.ts";
import { parsePool } from "../config/schema/pool.ts";
import type { CommandContext } from "./context.ts";
import { InputError } from "../config/input-error.ts";
import { specOwnership } from "../config/pool-ownership.ts";
import { PulumiStack } from "../config/pulumi-stack.ts";
import { type ConfigValues, readSpec } from "../config/spec-file.ts";
import { agentRouteOf, type ConfigSource, type DeclaredPools, type ParsedPool } from "./cluster-source.ts";
import {
  clustersInCode,
  declaredInStack,
  droppedClusters,
  readStackState,
  type StackState,
} from "./deployed-clusters.ts";

export type { ConfigSource, DeclaredPool, DeclaredPools, ParsedPool } from "./cluster-source.ts";

export interface ConfigSourceOptions {
  readonly stack?: string | undefined;
  readonly configFile?: string | undefined;
  readonly spec?: string | undefined;
  readonly owner?: string | undefined;
  readonly cluster?: string | undefined;
}

const NO_CONFIG = "Say where the config is, with --stack NAME or --spec FILE.";

async function readValues(
  options: ConfigSourceOptions,
  context: CommandContext,
): Promise<ConfigValues & { title: string }> {
  const { stack, spec, cluster, configFile } = options;
  if (spec !== undefined) return { title: spec === "-" ? "the spec" : spec, ...(await readSpec(spec, context.cwd)) };
  if (stack !== undefined) {
    return { title: `the config of stack ${stack}`, ...(await new PulumiStack(stack, context).config(configFile)) };
  }
  if (cluster !== undefined && configFile === undefined)
    return { title: "the arguments", values: { cluster }, prefix: "--" };
  throw new InputError(NO_CONFIG);
}

/** Unknown keys fail every command, because a misspelt kubeconfig or cloud would fall back to the environment's. */
function accessErrorsOf({ values, prefix }: ConfiguredCluster): string[] {
  const unknown = Object.keys(values)
    .filter((key) => !STACK_KEYS.some((known) => known === key))
    .map((key) => ({ path: key, message: describeUnknownKey(key, STACK_KEYS) }));
  return [...unknown, ...parseAccess(values).fieldErrors].map(({ path, message }) => `${prefix}${path}: ${message}`);
}

interface SourceContext {
  readonly options: ConfigSourceOptions;
  /** It is absent unless the config is a stack's. */
  readonly state: (() => Promise<StackState>) | undefined;
  assertValid(): void;
}

function sourceOf(cluster: ConfiguredCluster, sourceContext: SourceContext): ConfigSource {
  const { options, state } = sourceContext;
  const { access } = parseAccess(cluster.values);
  const hasConfig = (options.stack ?? options.spec) !== undefined;
  function pools(): ParsedPool[] {
    if (!hasConfig) throw new InputError(NO_CONFIG);
    sourceContext.assertValid();
    return cluster.pools.map((pool) => ({ ...pool, spec: parsePool(pool.name, pool.settings) }));
  }
  async function declaration(): Promise<DeclaredPools> {
    const parsed = pools();
    if (state) return declaredInStack(await state(), cluster, access, parsed);
    const { owner = "default" } = options;
    const { scope } = specOwnership(owner, "").owner;
    return { scope, pools: parsed.map((pool) => ({ ...pool, ownership: specOwnership(owner, pool.name) })) };
  }
  return {
    name: cluster.name ?? access.cluster,
    isInFleet: cluster.name !== undefined,
    prefix: cluster.prefix,
    access,
    isStack: state !== undefined,
    hasConfig,
    viaAgent: agentRouteOf(cluster.pools.map(({ settings }) => settings)),
    pools,
    declaration,
  };
}

async function readAll(
  options: ConfigSourceOptions,
  context: CommandContext,
  withDropped: boolean,
): Promise<ConfigSource[]> {
  const { title, values, prefix, errors: fileErrors = [] } = await readValues(options, context);
  const { stack } = options;
  let reading: Promise<StackState> | undefined;
  const state = stack === undefined ? undefined : () => (reading ??= readStackState(new PulumiStack(stack, context)));
  const inCode = state && Object.keys(values).length === 0 ? clustersInCode(await state()) : [];
  if (inCode.length > 0) return inCode;
  const { clusters, errors: found } = readFleetConfig(values, prefix);
  const errors = [...fileErrors, ...found];
  const assertNone = (lines: readonly string[]): void => {
    if (lines.length > 0) throw new InputError([`Fix ${title}:`, ...lines].join("\n  "));
  };
  const basic = clusters.flatMap(accessErrorsOf);
  if (basic.length > 0 || clusters.length === 0) assertNone("pools" in values || "clusters" in values ? errors : basic);
  const sources = clusters.map((cluster) =>
    sourceOf(cluster, { options, state, assertValid: () => assertNone(errors) }),
  );
  return state && withDropped ? [...sources, ...droppedClusters(await state(), sources)] : sources;
}

const namesOf = (sources: readonly ConfigSource[]): string => sources.map(({ name }) => name).join(", ") || "none";

/** Resolves to the cluster that `--cluster` names, or else to all, each after those that it is promoted from. */
export async function readConfigSources(
  options: ConfigSourceOptions,
  context: CommandContext,
  { withDropped = false } = {},
): Promise<ConfigSource[]> {
  const all = await readAll(options, context, withDropped);
  const { cluster } = options;
  if (cluster === undefined || (options.stack ?? options.spec) === undefined) return all;
  const chosen = all.filter(({ name }) => name === cluster.trim());
  if (chosen.length > 0) return chosen;
  throw new InputError(
    `The config has no cluster ${cluster}. Its clusters are: ${namesOf(all)}.`,
    "UnresolvedReference",
  );
}

/** Returns the one cluster to show by itself, or undefined if the output is for a fleet, whatever its size. */
export const singleSourceOf = (
  sources: readonly ConfigSource[],
  options: ConfigSourceOptions,
): ConfigSource | undefined =>
  options.cluster !== undefined || !sources.some(({ isInFleet }) => isInFleet) ? sources[0] : undefined;

/** For a command that acts on one cluster. */
export async function readConfigSource(options: ConfigSourceOptions, context: CommandContext): Promise<ConfigSource> {
  const sources = await readConfigSources(options, context);
  const [only, ...others] = sources;
  if (only && others.length === 0) return only;
  throw new InputError(`This command acts on one cluster. Choose it with --cluster, out of: ${namesOf(sources)}.`);
}
