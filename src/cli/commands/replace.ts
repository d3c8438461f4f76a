import {
  assertBootable,
  lastAppliedSpec,
  listNodes,
  type LivePool,
  type PoolApi,
  type PoolInspection,
} from "../../service/index.ts";
import { formatSeconds } from "../../lib/text.ts";
import { ConfigError } from "../../lib/errors.ts";
import type { Outcome } from "../../engine/goal.ts";
import {
  type DeclaredPool,
  type ParsedPool,
  readConfigSource,
  type ConfigSource,
  type ConfigSourceOptions,
} from "../config-source.ts";
import { confirm } from "../confirm.ts";
import type { CommandContext } from "../context.ts";
import { formatError } from "../errors.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { InputError } from "../../config/input-error.ts";
import { describeReplacement, isRunningButUnreachable, type PoolReplacement } from "../replace/confirmation.ts";
import { chooseTargets } from "../replace/targets.ts";
import { poolRequestFor, runPoolCommand, withPools } from "./run-pools.ts";

type ExistingPool = LivePool & Pick<PoolInspection, "drift" | "clusterId"> & { readonly configured: ParsedPool };
type PoolToReplace = DeclaredPool & PoolReplacement;

/**
 * Finds the config's pools that exist. Errors in the configured image are ignored, because a replacement boots the
 * image that was last applied.
 */
async function findPools(pools: PoolApi, source: ConfigSource, { env, cwd }: CommandContext): Promise<ExistingPool[]> {
  const found = source
    .pools()
    .filter(({ spec }) => !spec.agent)
    .map(async (configured): Promise<ExistingPool[]> => {
      const live = await pools.inspectPool({ access: source.access, spec: configured.spec, env, cwd });
      return live?.journal ? [{ ...live, name: configured.name, journal: live.journal, configured }] : [];
    });
  return (await Promise.all(found)).flat();
}

/** If the pool's nodes cannot be replaced now, this prints the reason and returns undefined. */
async function prepare(
  replacement: ExistingPool & PoolReplacement,
  command: string,
  { prefix, access }: ConfigSource,
  context: CommandContext,
): Promise<PoolToReplace | undefined> {
  const { name, configured, clusterId, journal, targets, drift } = replacement;
  try {
    const spec = lastAppliedSpec(configured.spec, journal);
    await assertBootable({ ...context, access }, context.signal, journal);
    const ownership = { owner: journal.owner, clusterId, imageId: journal.settled?.imageId };
    return { ...configured, spec, ownership, journal, targets, drift };
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    context.terminal.printError(
      `${name}: refused, and left as it is:\n${formatError(error, command, { pool: name, prefix })}`,
    );
    return undefined;
  }
}

function describeResult({ journal, nodes }: Extract<Outcome, { kind: "done" }>): string {
  const { seconds = 0, nodesAdded = 0, nodesRemoved = 0, podsMoved = 0 } = journal?.last ?? {};
  const work = `Nodes added: ${nodesAdded}, removed: ${nodesRemoved}. Pods moved: ${podsMoved}.`;
  return `done in ${formatSeconds(seconds)}, with ${nodes.length} nodes. ${work}`;
}

export async function replace(
  nodeRefs: readonly string[],
  options: ConfigSourceOptions & { readonly yes?: boolean },
  context: CommandContext,
): Promise<ExitCode> {
  const { terminal } = context;
  const command = ["replace", ...nodeRefs].join(" ");
  const source = await readConfigSource(options, context);
  const configured = source.pools();
  if (configured.length > 0 && configured.every(({ spec }) => spec.agent)) {
    throw new InputError(
      "These pools are run by the agent, which takes no request to replace a node. " +
        'Run this where Kubernetes can be reached, with a spec that has no "agent".',
      "AgentRefused",
    );
  }
  return withPools(context, async (pools) => {
    const found = await findPools(pools, source, context);
    const nodes = await listNodes({ ...context, access: source.access }, context.signal);
    const { targets, resumed, errors } = chooseTargets(nodeRefs, found, nodes);
    if (errors.length > 0)
      throw new InputError(["Nothing was changed.", ...errors].join("\n  "), "UnresolvedReference");
    const replacements = found
      .map((pool) => ({ ...pool, targets: targets.filter((target) => target.pool === pool.name) }))
      .filter((replacement) => replacement.targets.length > 0 || resumed.includes(replacement.name));
    const poolsToReplace = await Promise.all(
      replacements.map((replacement) => prepare(replacement, command, source, context)),
    );
    if (!poolsToReplace.every((poolToReplace) => poolToReplace !== undefined)) return EXIT.blocked;

    terminal.print(poolsToReplace.flatMap(describeReplacement).join("\n"));
    if (!options.yes && !(await confirm("Replace?", command, context))) return EXIT.failed;
    return runPoolCommand(
      {
        command,
        prefix: source.prefix,
        pools: poolsToReplace,
        waitsFor: ({ dependsOn }) => poolsToReplace.filter(({ name }) => dependsOn.includes(name)),
        run(poolToReplace, observer) {
          const serverIds = poolToReplace.targets.map(({ serverId }) => serverId);
          // An answer at the prompt permits a power-off only if the prompt announced one.
          const mayStop = options.yes === true || poolToReplace.targets.some(isRunningButUnreachable);
          return pools.applyPool(
            { ...poolRequestFor(poolToReplace, source, context), replace: { serverIds, mayStop } },
            observer,
          );
        },
        describe: describeResult,
      },
      context,
    );
  });
}
