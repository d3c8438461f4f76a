import { agentOwners } from "../../agent/client/agent-client.ts";
import { chooseOnDelete } from "../../service/delete/on-delete.ts";
import { readOwners } from "../../service/status/status-reader.ts";
import { RolloutError } from "../../lib/errors.ts";
import type { Observer } from "../../engine/goal.ts";
import type { PoolOwner } from "../../engine/journal.ts";
import { type DeclaredPool, readSource, type SourceOptions } from "../config/source.ts";
import type { Context } from "../context.ts";
import { EXIT, type ExitCode, InputError } from "../exit-codes.ts";
import { followersOf } from "../pool-order.ts";
import { requestFor, runJob, withPools } from "./run-pools.ts";

const FATES = {
  drain: "its nodes are drained, and their servers deleted",
  force: "its servers are deleted with their pods, undrained",
  retain: "it is let go, and its servers stay",
};

/** The delete itself says when the environment overrides the config. */
const SILENT: Observer = { progress: () => undefined, notice: () => undefined };

const fateOf = ({ spec }: DeclaredPool, { env }: Context): string => FATES[chooseOnDelete(spec.onDelete, env, SILENT)];

function choose(names: readonly string[], all: readonly DeclaredPool[]): readonly DeclaredPool[] {
  const known = all.map(({ name }) => name);
  const unknown = names.filter((name) => !known.includes(name));
  if (unknown.length === 0) return all.filter(({ name }) => names.length === 0 || names.includes(name));
  throw new InputError(`The spec has no pool ${unknown.join(" or ")}. Its pools are: ${known.join(", ") || "none"}.`);
}

async function isConfirmed(cluster: string, pools: readonly DeclaredPool[], context: Context): Promise<boolean> {
  const lines = pools.map((pool) => `Pool ${pool.name}: ${fateOf(pool, context)}.\n`);
  const answer = await context.terminal.ask(
    `${lines.join("")}Destroy in cluster ${cluster}? Type yes: `,
    context.signal,
  );
  context.signal.throwIfAborted();
  if (answer === undefined) throw new InputError("There is no terminal to confirm on. Add --yes.");
  return answer === "yes";
}

export async function destroy(
  names: readonly string[],
  options: SourceOptions & { readonly yes?: boolean },
  context: Context,
): Promise<ExitCode> {
  const { terminal } = context;
  const source = await readSource(options, context);
  const all = (await source.declaration()).pools;
  const doomed = choose(names, all).toReversed();
  if (doomed.length === 0) {
    terminal.say("The spec has no pools.");
    return EXIT.ok;
  }
  if (!options.yes && !(await isConfirmed(source.access.cluster, doomed, context))) {
    terminal.complain("Nothing was changed.");
    return EXIT.failed;
  }
  // Whether a pool can go with Kubernetes out of reach is for its onDelete to say.
  const reading = source.viaAgent
    ? agentOwners({ ...context, access: source.access, ...source.viaAgent }, context.signal)
    : readOwners({ ...context, access: source.access }, context.signal);
  const owners = await reading.catch((error: unknown) => {
    if (error instanceof RolloutError) return undefined;
    throw error;
  });
  const rivalOf = ({ name, claim }: DeclaredPool): PoolOwner | undefined =>
    [owners?.get(name)].find((owner) => owner?.id !== claim.owner.id);

  return withPools(context, (pools) =>
    runJob(
      {
        command: "destroy",
        prefix: source.prefix,
        pools: doomed,
        waitsFor: ({ name }) => followersOf(name, all).filter((follower) => doomed.includes(follower)),
        async run(pool, observer) {
          const rival = rivalOf(pool);
          if (!rival) return pools.deletePool(requestFor(pool, source, context), observer);
          const message = `belongs to ${rival.name} in ${rival.scope}. Delete it there.`;
          return { kind: "refused", faults: [{ path: "", message }] };
        },
        describe(_, pool) {
          const fate = fateOf(pool, context);
          if (owners?.has(pool.name)) return `destroyed: ${fate}.`;
          return !owners && fate === FATES.retain ? "let go." : "gone.";
        },
      },
      context,
    ),
  );
}
