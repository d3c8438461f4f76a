import { chooseOnDelete, readOwners } from "../../service/index.ts";
import { ifReadable } from "../../lib/errors.ts";
import { NOOP_OBSERVER } from "../../engine/goal.ts";
import type { PoolOwner } from "../../engine/journal.ts";
import { type DeclaredPool, readConfigSource, type ConfigSourceOptions } from "../config-source.ts";
import { confirm } from "../confirm.ts";
import type { CommandContext } from "../context.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { InputError } from "../../config/input-error.ts";
import { dependentsOf } from "../../lib/dependency-order.ts";
import { poolRequestFor, runPoolCommand, withPools } from "./run-pools.ts";

const ON_DELETE_DESCRIPTIONS = {
  drain: "its nodes are drained, and their servers deleted",
  force: "its servers are deleted with their pods, undrained",
  retain: "it is let go, and its servers stay",
};

/** The prompt discards notices, because the delete itself reports when the environment overrides the config. */
const describeOnDelete = ({ spec }: DeclaredPool, { env }: CommandContext): string =>
  ON_DELETE_DESCRIPTIONS[chooseOnDelete(spec.onDelete, env, NOOP_OBSERVER)];

function selectPools(names: readonly string[], all: readonly DeclaredPool[]): readonly DeclaredPool[] {
  const known = all.map(({ name }) => name);
  const unknown = names.filter((name) => !known.includes(name));
  if (unknown.length === 0) return all.filter(({ name }) => names.length === 0 || names.includes(name));
  throw new InputError(
    `The spec has no pool ${unknown.join(" or ")}. Its pools are: ${known.join(", ") || "none"}.`,
    "UnresolvedReference",
  );
}

function questionFor(cluster: string, pools: readonly DeclaredPool[], context: CommandContext): string {
  const lines = pools.map((pool) => `Pool ${pool.name}: ${describeOnDelete(pool, context)}.\n`);
  return `${lines.join("")}Destroy in cluster ${cluster}?`;
}

export async function destroy(
  names: readonly string[],
  options: ConfigSourceOptions & { readonly yes?: boolean },
  context: CommandContext,
): Promise<ExitCode> {
  const { terminal } = context;
  const command = ["destroy", ...names].join(" ");
  const source = await readConfigSource(options, context);
  const all = (await source.declaration()).pools;
  const toDelete = selectPools(names, all).toReversed();
  if (toDelete.length === 0) {
    terminal.print("The spec has no pools.");
    return EXIT.ok;
  }
  if (!options.yes && !(await confirm(questionFor(source.access.cluster, toDelete, context), command, context)))
    return EXIT.failed;
  // A failure to read the owners is ignored, because each pool's onDelete decides whether it may be deleted while
  // Kubernetes is unreachable.
  const owners = await ifReadable(
    readOwners({ ...context, access: source.access, viaAgent: source.viaAgent }, context.signal),
  );
  const otherOwnerOf = ({ name, ownership }: DeclaredPool): PoolOwner | undefined =>
    [owners?.get(name)].find((owner) => owner?.id !== ownership.owner.id);

  return withPools(context, (pools) =>
    runPoolCommand(
      {
        command,
        prefix: source.prefix,
        pools: toDelete,
        waitsFor: ({ name }) => dependentsOf(name, all).filter((dependent) => toDelete.includes(dependent)),
        async run(pool, observer) {
          const otherOwner = otherOwnerOf(pool);
          if (!otherOwner) return pools.deletePool(poolRequestFor(pool, source, context), observer);
          const message = `belongs to ${otherOwner.name} in ${otherOwner.scope}. Delete it there.`;
          return { kind: "refused", fieldErrors: [{ path: "", reason: "OwnershipConflict", message }] };
        },
        describe(_, pool) {
          const description = describeOnDelete(pool, context);
          if (owners?.has(pool.name)) return `destroyed: ${description}.`;
          return !owners && description === ON_DELETE_DESCRIPTIONS.retain ? "let go." : "gone.";
        },
      },
      context,
    ),
  );
}
