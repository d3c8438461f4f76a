import { assertBootable, listNodes, type LivePool, presentSpec } from "../../service/replace/replace-servers.ts";
import type { Inspection, Pools } from "../../service/requests.ts";
import { span } from "../../lib/text.ts";
import { ConfigError } from "../../lib/errors.ts";
import type { Outcome } from "../../engine/goal.ts";
import { type DeclaredPool, type ParsedPool, readSource, type Source, type SourceOptions } from "../config/source.ts";
import type { Context } from "../context.ts";
import { explain } from "../errors.ts";
import { EXIT, type ExitCode, InputError } from "../exit-codes.ts";
import { describeSwap, isSilent, type Swap } from "../replace/confirmation.ts";
import { chooseTargets } from "../replace/targets.ts";
import { requestFor, runJob, withPools } from "./run-pools.ts";

type Found = LivePool & Pick<Inspection, "drift" | "clusterId"> & { readonly configured: ParsedPool };
type Task = DeclaredPool & Swap;

/** The pools of the config that exist. A fault in an image that the config has moved on to is of no concern. */
async function findPools(pools: Pools, source: Source, { env, cwd }: Context): Promise<Found[]> {
  const found = source
    .pools()
    .filter(({ spec }) => !spec.agent)
    .map(async (configured): Promise<Found[]> => {
      const live = await pools.inspectPool({ access: source.access, spec: configured.spec, env, cwd });
      return live?.journal ? [{ ...live, name: configured.name, journal: live.journal, configured }] : [];
    });
  return (await Promise.all(found)).flat();
}

/** Undefined, once it has said why, if the pool is in no state for this. */
async function prepare(swap: Found & Swap, { prefix, access }: Source, context: Context): Promise<Task | undefined> {
  const { name, configured, clusterId, journal, targets, drift } = swap;
  try {
    const spec = presentSpec(configured.spec, journal);
    await assertBootable({ ...context, access }, context.signal, journal);
    const claim = { owner: journal.owner, clusterId, imageId: journal.settled?.imageId };
    return { ...configured, spec, claim, journal, targets, drift };
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    context.terminal.complain(`${name}: refused, and left as it is:\n${explain(error, { pool: name, prefix })}`);
    return undefined;
  }
}

async function isConfirmed({ terminal, signal }: Context): Promise<boolean> {
  const answer = await terminal.ask("Replace? Type yes: ", signal);
  signal.throwIfAborted();
  if (answer === undefined) throw new InputError("Nothing was changed: there is no terminal to confirm on. Add --yes.");
  return answer === "yes";
}

function describeResult({ journal, nodes }: Extract<Outcome, { kind: "done" }>): string {
  const { seconds = 0, nodesAdded = 0, nodesRemoved = 0, podsMoved = 0 } = journal?.last ?? {};
  const work = `Nodes added: ${nodesAdded}, removed: ${nodesRemoved}. Pods moved: ${podsMoved}.`;
  return `done in ${span(seconds)}, with ${nodes.length} nodes. ${work}`;
}

export async function replace(
  words: readonly string[],
  options: SourceOptions & { readonly yes?: boolean },
  context: Context,
): Promise<ExitCode> {
  const { terminal } = context;
  const source = await readSource(options, context);
  const configured = source.pools();
  if (configured.length > 0 && configured.every(({ spec }) => spec.agent)) {
    throw new InputError(
      "These pools are run by the agent, which takes no order to replace a node. " +
        'Run this where Kubernetes can be reached, with a spec that has no "agent".',
    );
  }
  return withPools(context, async (pools) => {
    const found = await findPools(pools, source, context);
    const nodes = await listNodes({ ...context, access: source.access }, context.signal);
    const { targets, resumed, faults } = chooseTargets(words, found, nodes);
    if (faults.length > 0) throw new InputError(["Nothing was changed.", ...faults].join("\n  "));
    const swaps = found
      .map((pool) => ({ ...pool, targets: targets.filter((target) => target.pool === pool.name) }))
      .filter((swap) => swap.targets.length > 0 || resumed.includes(swap.name));
    const tasks = await Promise.all(swaps.map((swap) => prepare(swap, source, context)));
    if (!tasks.every((task) => task !== undefined)) return EXIT.blocked;

    terminal.say(tasks.flatMap(describeSwap).join("\n"));
    if (!options.yes && !(await isConfirmed(context))) {
      terminal.complain("Nothing was changed.");
      return EXIT.failed;
    }
    return runJob(
      {
        command: `replace ${words.join(" ")}`,
        prefix: source.prefix,
        pools: tasks,
        waitsFor: ({ dependsOn }) => tasks.filter(({ name }) => dependsOn.includes(name)),
        run(task, observer) {
          const serverIds = task.targets.map(({ serverId }) => serverId);
          // An answer at the prompt covers only what was shown.
          const mayStop = options.yes === true || task.targets.some(isSilent);
          return pools.applyPool({ ...requestFor(task, source, context), replace: { serverIds, mayStop } }, observer);
        },
        describe: describeResult,
      },
      context,
    );
  });
}
