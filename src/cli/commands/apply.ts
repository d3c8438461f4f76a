import { describeConfigFault } from "../../config/keys.ts";
import { blockedPools } from "../../service/plan/plan.ts";
import type { Inspection, Pools } from "../../service/requests.ts";
import { readOwners } from "../../service/status/status-reader.ts";
import { PLAN_IS_BLOCKED } from "../../reports/plan/wording.ts";
import { span } from "../../lib/text.ts";
import { RolloutError } from "../../lib/errors.ts";
import type { Journal } from "../../engine/journal.ts";
import { type Declaration, type DeclaredPool, readSource, type Source, type SourceOptions } from "../config/source.ts";
import type { Context } from "../context.ts";
import { advising } from "../errors.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { followersOf, sketchOf } from "../pool-order.ts";
import { planRequest } from "./plan.ts";
import { requestFor, runJob, withPools } from "./run-pools.ts";

const isAtRest = ({ claim }: DeclaredPool, live: Inspection | undefined): live is Inspection =>
  !!live && live.upToDate && live.drift.length === 0 && !live.news?.length && live.journal?.owner.id === claim.owner.id;

function describeResult(journal: Journal | undefined, before: Journal | undefined): string {
  const { settled, last } = journal ?? {};
  const place = settled ? `node group ${settled.group}, size ${settled.size}, image ${settled.imageId}` : "no servers";
  if (journal === before) return `up to date: ${place}.`;
  if (!last || last.startedAt === before?.last?.startedAt) return `done: ${place}.`;
  const nodes = settled?.inPlace
    ? `Nodes updated or added: ${last.nodesAdded}.`
    : `Nodes added: ${last.nodesAdded}, removed: ${last.nodesRemoved}.`;
  return `done in ${span(last.seconds)}: ${place}. ${nodes} Pods moved: ${last.podsMoved}.`;
}

/** Their hooks and `onDelete` went with their config, so it would not be safe to delete them. */
async function warnOfDropped(source: Source, { scope, pools }: Declaration, context: Context): Promise<void> {
  const declared = pools.flatMap(({ spec }) => [spec.name, spec.renamedFrom]);
  for (const [pool, owner] of await readOwners({ ...context, access: source.access }, context.signal)) {
    if (owner.scope !== scope || declared.includes(pool)) continue;
    const way = source.isStack
      ? '"pulumi up" deletes it'
      : `to delete it, put it back and run "node-rollout destroy ${pool}"`;
    context.terminal.complain(`warning: Pool ${pool} is not in this config, and is left as it is; ${way}.`);
  }
}

async function inspect(pool: DeclaredPool, pools: Pools, source: Source, context: Context): Promise<Inspection> {
  const live = await pools.inspectPool(requestFor(pool, source, context));
  if (live) return live;
  throw new RolloutError(
    `The cluster of pool ${pool.name}, ${pool.claim.clusterId ?? ""}, is not in this project. ` +
      'If it was deleted, run "pulumi refresh" to forget the pool. If not, check the credentials.',
  );
}

export async function apply(options: SourceOptions, context: Context): Promise<ExitCode> {
  const source = await readSource(options, context);
  const declaration = await source.declaration();
  const { prefix } = source;
  const all = declaration.pools;
  return withPools(context, async (pools) => {
    const seen = new Map(
      await Promise.all(all.map(async (pool) => [pool, await inspect(pool, pools, source, context)] as const)),
    );
    const faults = [...seen].flatMap(([{ name }, live]) =>
      live.faults.map((fault) => describeConfigFault(name, fault, prefix)),
    );
    if (faults.length > 0) {
      context.terminal.complain(["error: Nothing was changed. Fix the config:", ...faults].join("\n  "));
      return EXIT.blocked;
    }
    const changing = all.filter((pool) => !isAtRest(pool, seen.get(pool)));
    const blocked = changing.length > 1 ? await blockedPools(planRequest(source, context, declaration)) : [];
    if (blocked.length > 0) {
      const lines = blocked.flatMap(({ name, blockers }) =>
        blockers.map((fault) => describeConfigFault(name, fault, prefix)),
      );
      context.terminal.complain(advising("apply", [`error: ${PLAN_IS_BLOCKED}`, ...lines].join("\n  ")));
      return EXIT.blocked;
    }
    // With the agent running every pool, there may be no way to Kubernetes from here.
    if (all.length === 0 || all.some(({ spec }) => !spec.agent)) await warnOfDropped(source, declaration, context);
    if (all.length === 0) context.terminal.say("The config has no pools.");
    return runJob(
      {
        command: "apply",
        prefix,
        pools: all,
        waitsFor: ({ dependsOn }) => all.filter(({ name }) => dependsOn.includes(name)),
        async run(pool, observer) {
          const live = seen.get(pool);
          if (isAtRest(pool, live)) return { kind: "done", journal: live.journal, nodes: live.nodes };
          const followers = followersOf(pool.name, all).map(sketchOf);
          return pools.applyPool({ ...requestFor(pool, source, context), followers }, observer);
        },
        describe: ({ journal, underWay }, pool) =>
          underWay ? "handed to the agent." : describeResult(journal, seen.get(pool)?.journal),
      },
      context,
    );
  });
}
