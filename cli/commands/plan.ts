import { type Plan, planPools, type PlanRequest } from "../../connect/plan.ts";
import { type PlanFormat, renderPlan } from "../../reports/plan/index.ts";
import { readSource, type Source, type SourceOptions } from "../config/source.ts";
import type { Context } from "../context.ts";
import { EXIT, type ExitCode } from "../exit.ts";

const EXIT_BY_VERDICT = { ready: EXIT.ok, unchanged: EXIT.ok, partial: EXIT.failed, blocked: EXIT.blocked };

export function forecast(
  source: Source,
  { env, cwd, signal }: Context,
  ofStack: Pick<PlanRequest, "scope" | "clusterId"> = {},
): Promise<Plan> {
  const pools = source.pools();
  const dependsOn = Object.fromEntries(pools.map((pool) => [pool.name, pool.dependsOn]));
  return planPools({
    access: source.access,
    specs: pools.map(({ spec }) => spec),
    dependsOn,
    env,
    cwd,
    signal,
    ...ofStack,
  });
}

export async function plan(
  options: SourceOptions & { readonly format: PlanFormat },
  context: Context,
): Promise<ExitCode> {
  const source = await readSource(options, context);
  // A spec may be a stack's own file, so it is planned for whoever owns its pools.
  const stack = source.isStack ? await source.declaration() : undefined;
  const clusterId = stack?.pools.find(({ claim }) => claim.clusterId)?.claim.clusterId;
  const result = await forecast(source, context, { scope: stack?.scope, clusterId });
  context.terminal.write(renderPlan(result, options.format));
  return EXIT_BY_VERDICT[result.verdict];
}
