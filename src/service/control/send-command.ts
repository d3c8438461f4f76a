/** Sends a command (pause, resume or abort) to a rollout that another process runs. */
import { randomUUID } from "node:crypto";
import type { KubernetesConnection } from "../../clients/kubernetes/index.ts";
import { RolloutError } from "../../lib/errors.ts";
import { parseJournals } from "../../engine/journal.ts";
import type { ControlCommand } from "../../engine/ports.ts";
import { connectWithoutLock, readRunRecords } from "./run-records.ts";
import { type CommandResult, evaluateCommand, operationIdOf, type RunRecords } from "./command-results.ts";
import { checkCluster, type ClusterCheck } from "./cluster-check.ts";

export interface ControlRequest extends ClusterCheck {
  readonly kind: ControlCommand["kind"];
  /** An empty list means every pool whose rollout is under way. */
  readonly pools: readonly string[];
  readonly by: string;
}

function assertKnown(pools: readonly string[], { journals }: RunRecords): void {
  const unknown = pools.filter((pool) => !journals.has(pool));
  if (unknown.length === 0) return;
  const known = journals.size > 0 ? `Its pools are ${[...journals.keys()].join(", ")}.` : "It has none yet.";
  throw new RolloutError(
    "UnresolvedReference",
    `This cluster has no pool ${unknown.join(" or ")}, so no command was sent. ${known}`,
  );
}

async function writeCommands(
  kubernetes: KubernetesConnection,
  records: RunRecords,
  { kind, by, pools }: Pick<ControlRequest, "kind" | "by" | "pools">,
): Promise<CommandResult[]> {
  assertKnown(pools, records);
  const results = [...records.journals.values()]
    .filter(({ pool, operation, held }) => (pools.length > 0 ? pools.includes(pool) : (operation ?? held)))
    .map((journal) => evaluateCommand(kind, journal, records));
  const accepted = results.flatMap(({ pool, operation }) => (operation === undefined ? [] : { pool, operation }));
  for (const { pool, operation } of accepted)
    await kubernetes.controlClient.sendCommand(pool, { kind, id: randomUUID(), operation, by });
  if (accepted.length === 0) return results;
  // A pool that has ended meanwhile has nobody left to remove its command.
  const journals = parseJournals(await kubernetes.journal.readAll());
  for (const { pool } of accepted) {
    const journal = journals.get(pool);
    if (!journal || operationIdOf(journal) === undefined) await kubernetes.controlClient.clearCommand(pool);
  }
  return results;
}

/** This skips the check of the cluster, for the agent, which has checked its own at the start. */
export const sendCommands = async (
  kubernetes: KubernetesConnection,
  command: Pick<ControlRequest, "kind" | "by" | "pools">,
): Promise<CommandResult[]> => writeCommands(kubernetes, await readRunRecords(kubernetes), command);

/** Resolves to a result for each named pool, or else for each pool that has an unfinished rollout. */
export async function controlRollouts(request: ControlRequest): Promise<CommandResult[]> {
  const kubernetes = await connectWithoutLock(request, request.signal);
  try {
    const [records] = await Promise.all([readRunRecords(kubernetes), checkCluster(request)]);
    return await writeCommands(kubernetes, records, request);
  } finally {
    await kubernetes.close();
  }
}
