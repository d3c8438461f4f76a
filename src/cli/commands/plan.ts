import PQueue from "p-queue";
import { type ClusterPlan, planPools, type PlanRequest } from "../../service/index.ts";
import { assembleFleetPlan } from "../../engine/forecast/fleet-plan.ts";
import { type PlanFormat, renderFleetPlan, renderPlan } from "../../reports/plan/index.ts";
import {
  type DeclaredPools,
  readConfigSources,
  type ConfigSource,
  type ConfigSourceOptions,
  singleSourceOf,
} from "../config-source.ts";
import type { CommandContext } from "../context.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";

/** A plan keeps all of its cluster's pods in memory. */
const CLUSTERS_AT_ONCE = 4;

const EXIT_BY_VERDICT = { ready: EXIT.ok, unchanged: EXIT.ok, partial: EXIT.failed, blocked: EXIT.blocked };

/** Without a declaration, the pools are planned for whoever owns them. */
export function planRequest(
  source: ConfigSource,
  { env, cwd, signal }: CommandContext,
  declared?: DeclaredPools,
): PlanRequest {
  const pools = source.pools();
  const dependsOn = Object.fromEntries(pools.map((pool) => [pool.name, pool.dependsOn]));
  return {
    access: source.access,
    specs: pools.map(({ spec }) => spec),
    dependsOn,
    env,
    cwd,
    signal,
    scope: declared?.scope,
    keepsUndeclared: !source.isStack,
    owners: new Map(declared?.pools.map(({ name, ownership }) => [name, ownership.owner])),
    clusterId: declared?.pools.find(({ ownership }) => ownership.clusterId)?.ownership.clusterId,
  };
}

export const forecast = (source: ConfigSource, context: CommandContext): Promise<ClusterPlan> =>
  planPools(planRequest(source, context));

export async function plan(
  options: ConfigSourceOptions & { readonly format: PlanFormat },
  context: CommandContext,
): Promise<ExitCode> {
  const sources = await readConfigSources(options, context, { withDropped: true });
  const planOne = async (source: ConfigSource): Promise<ClusterPlan> => {
    // A spec may be a stack's own file, so without --owner it is planned for whoever owns its pools.
    const declared = source.isStack || options.owner !== undefined ? await source.declaration() : undefined;
    return planPools(planRequest(source, context, declared));
  };
  const single = singleSourceOf(sources, options);
  if (single) {
    const result = await planOne(single);
    context.terminal.write(renderPlan(result, options.format));
    return EXIT_BY_VERDICT[result.verdict];
  }
  const plans = await new PQueue({ concurrency: CLUSTERS_AT_ONCE }).addAll(
    sources.map((source) => async () => ({ ...(await planOne(source)), cluster: source.name })),
  );
  const fleet = assembleFleetPlan(plans);
  context.terminal.write(renderFleetPlan(fleet, options.format));
  return EXIT_BY_VERDICT[fleet.verdict];
}
