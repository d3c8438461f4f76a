import {
  blockedPools,
  type PartialPoolConfig,
  type PoolApi,
  type PoolInspection,
  readOwners,
} from "../../service/index.ts";
import { PLAN_IS_BLOCKED } from "../../reports/plan/wording.ts";
import { formatSeconds } from "../../lib/text.ts";
import { RolloutError } from "../../lib/errors.ts";
import type { Journal } from "../../engine/journal.ts";
import {
  type DeclaredPools,
  type DeclaredPool,
  readConfigSources,
  singleSourceOf,
  type ConfigSource,
  type ConfigSourceOptions,
} from "../config-source.ts";
import type { CommandContext } from "../context.ts";
import { formatError, formatFieldErrors, formatProblem } from "../errors.ts";
import { InputError } from "../../config/input-error.ts";
import { EXIT, type ExitCode, worstOf } from "../exit-codes.ts";
import { dependentsOf } from "../../lib/dependency-order.ts";
import { planRequest } from "./plan.ts";
import { poolRequestFor, runPoolCommand, withPools } from "./run-pools.ts";
import { describeImage } from "../../engine/model/template-image.ts";

const isUpToDate = ({ ownership }: DeclaredPool, live: PoolInspection | undefined): live is PoolInspection =>
  !!live &&
  live.upToDate &&
  live.drift.length === 0 &&
  live.imageDrift === undefined &&
  !live.agentWarnings?.length &&
  live.journal?.owner.id === ownership.owner.id;

function poolSummaryOf({ name, settings }: DeclaredPool): PartialPoolConfig {
  const { image, flavor, revision, magnumLabels = {}, renamedFrom } = settings;
  return { name, image, flavor, revision, magnumLabels, renamedFrom };
}

function describeResult(journal: Journal | undefined, before: Journal | undefined): string {
  const { settled: applied, last } = journal ?? {};
  const summary = applied
    ? `node group ${applied.group}, size ${applied.size}, image ${describeImage(applied)}`
    : "no servers";
  if (journal === before) return `up to date: ${summary}.`;
  if (!last || last.startedAt === before?.last?.startedAt) return `done: ${summary}.`;
  const nodes = applied?.inPlace
    ? `Nodes updated or added: ${last.nodesAdded}.`
    : `Nodes added: ${last.nodesAdded}, removed: ${last.nodesRemoved}.`;
  return `done in ${formatSeconds(last.seconds)}: ${summary}. ${nodes} Pods moved: ${last.podsMoved}.`;
}

/** Undeclared pools are not deleted, because their hooks and `onDelete` were removed along with their config. */
async function warnOfUndeclaredPools(
  source: ConfigSource,
  { scope, pools }: DeclaredPools,
  context: CommandContext,
): Promise<void> {
  const declared = pools.flatMap(({ spec }) => [spec.name, spec.renamedFrom]);
  for (const [pool, owner] of await readOwners({ ...context, access: source.access }, context.signal)) {
    if (owner.scope !== scope || declared.includes(pool)) continue;
    const advice = source.isStack
      ? '"pulumi up" deletes it'
      : `to delete it, put it back and run "node-rollout destroy ${pool}"`;
    const message = `Pool ${pool} is not in this config, and is left as it is; ${advice}.`;
    context.terminal.printError(`warning: ${formatProblem({ reason: "CleanupIncomplete", message }, "apply")}`);
  }
}

async function inspect(
  pool: DeclaredPool,
  pools: PoolApi,
  source: ConfigSource,
  context: CommandContext,
): Promise<PoolInspection> {
  const live = await pools.inspectPool(poolRequestFor(pool, source, context));
  if (live) return live;
  throw new RolloutError(
    "ClusterNotFound",
    `The cluster of pool ${pool.name}, ${pool.ownership.clusterId ?? source.access.cluster}, is not in this project. ` +
      "Check the credentials, or confirm that the cluster was deleted.",
    { next: "refresh" },
  );
}

async function applyCluster(source: ConfigSource, pools: PoolApi, context: CommandContext): Promise<ExitCode> {
  const declaration = await source.declaration();
  const { prefix } = source;
  const all = declaration.pools;
  const inspections = new Map(
    await Promise.all(all.map(async (pool) => [pool, await inspect(pool, pools, source, context)] as const)),
  );
  const fieldErrors = [...inspections].flatMap(([{ name }, live]) =>
    formatFieldErrors(live.fieldErrors, "apply", { pool: name, prefix }),
  );
  if (fieldErrors.length > 0) {
    context.terminal.printError(["error: Nothing was changed. Fix the config:", ...fieldErrors].join("\n  "));
    return EXIT.blocked;
  }
  const changing = all.filter((pool) => !isUpToDate(pool, inspections.get(pool)));
  const blocked = changing.length > 1 ? await blockedPools(planRequest(source, context, declaration)) : [];
  if (blocked.length > 0) {
    const lines = blocked.flatMap(({ name, blockers }) => formatFieldErrors(blockers, "apply", { pool: name, prefix }));
    context.terminal.printError([`error: ${PLAN_IS_BLOCKED}`, ...lines].join("\n  "));
    return EXIT.blocked;
  }
  // If the agent runs every pool, this machine may be unable to reach Kubernetes.
  if (all.length === 0 || all.some(({ spec }) => !spec.agent))
    await warnOfUndeclaredPools(source, declaration, context);
  if (all.length === 0) context.terminal.print("The config has no pools.");
  return runPoolCommand(
    {
      command: "apply",
      prefix,
      pools: all,
      waitsFor: ({ dependsOn }) => all.filter(({ name }) => dependsOn.includes(name)),
      async run(pool, observer) {
        const live = inspections.get(pool);
        if (isUpToDate(pool, live)) {
          if (live.nodesDown !== undefined) observer.notice("warning", live.nodesDown, "DriftDetected");
          return { kind: "done", journal: live.journal, nodes: live.nodes };
        }
        const dependents = dependentsOf(pool.name, all).map(poolSummaryOf);
        // Without a cluster id, the state is of a cluster that the config no longer names.
        const previous = pool.ownership.clusterId === undefined ? undefined : pool.previous;
        return pools.applyPool({ ...poolRequestFor(pool, source, context), dependents, previous }, observer);
      },
      describe: ({ journal, underWay }, pool) =>
        underWay ? "handed to the agent." : describeResult(journal, inspections.get(pool)?.journal),
    },
    context,
  );
}

/** A cluster's failure stops no other cluster. Those that are promoted from it are held or refused by themselves. */
async function applyInFleet(source: ConfigSource, pools: PoolApi, context: CommandContext): Promise<ExitCode> {
  context.terminal.print(`Cluster ${source.name}:`);
  try {
    return await applyCluster(source, pools, context);
  } catch (error) {
    if (context.signal.aborted || error instanceof InputError) throw error;
    context.terminal.printError(`error: cluster ${source.name}: ${formatError(error, "apply")}`);
    return EXIT.failed;
  }
}

export async function apply(options: ConfigSourceOptions, context: CommandContext): Promise<ExitCode> {
  const sources = await readConfigSources(options, context);
  const single = singleSourceOf(sources, options);
  return withPools(context, async (pools) => {
    if (single) return applyCluster(single, pools, context);
    const codes: ExitCode[] = [];
    const applyPool: PoolApi["applyPool"] = (request, observer) =>
      pools.applyPool({ ...request, followsFailure: worstOf(codes) !== EXIT.ok }, observer);
    for (const source of sources) codes.push(await applyInFleet(source, { ...pools, applyPool }, context));
    return worstOf(codes);
  });
}
