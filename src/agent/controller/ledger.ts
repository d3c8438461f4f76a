/** What the agent has taken on, and how it ended. A successor goes on from it. Pure, and a stored format. */
import { z } from "zod";
import { RolloutError } from "../../lib/errors.ts";
import type { Journal } from "../../engine/journal.ts";
import {
  type AgentRequest,
  agentRequestSchema,
  replySchema,
  type AgentResult,
  resultSchema,
} from "../channel/messages.ts";

const acceptedRequestSchema = z.object({
  ask: agentRequestSchema,
  /** Its sender may not know that it is taken up, and so may still withdraw it. */
  tentative: z.boolean().optional(),
  /** The engine has admitted it. */
  begun: z.boolean(),
  /** When the pool's last finished rollout had started, as this one was taken on. */
  lastBefore: z.string().optional(),
  result: resultSchema.optional(),
});

const ledgerEntrySchema = z.object({
  /** Of the latest request that was answered. */
  seq: z.number(),
  task: acceptedRequestSchema.optional(),
  /** The task that comes back if the engine refuses this one. */
  displaced: acceptedRequestSchema.optional(),
  reply: replySchema.optional(),
  /** The settings that were last reached. */
  reached: agentRequestSchema.shape.settings.optional(),
});

const ledgerSchema = z.object({ version: z.literal(1), pools: z.record(z.string(), ledgerEntrySchema) });

export type AcceptedRequest = Readonly<z.output<typeof acceptedRequestSchema>>;
export type AgentLedgerEntry = Readonly<z.output<typeof ledgerEntrySchema>>;
export type AgentLedger = ReadonlyMap<string, AgentLedgerEntry>;

export const EMPTY_ENTRY: AgentLedgerEntry = { seq: 0 };

export const serializeLedger = (ledger: AgentLedger): string =>
  JSON.stringify({ version: 1, pools: Object.fromEntries([...ledger].filter(([, { seq }]) => seq > 0)) });

export function parseLedger(text: string | undefined): Map<string, AgentLedgerEntry> {
  try {
    return new Map(text === undefined ? [] : Object.entries(ledgerSchema.parse(JSON.parse(text)).pools));
  } catch {
    throw new RolloutError(
      "Unassigned",
      "ConfigMap kube-system/node-rollout.agent is damaged, or from a newer release. " +
        'Upgrade the agent, or delete the ConfigMap and run "pulumi up" again.',
    );
  }
}

export const activeRequest = (record: AgentLedgerEntry | undefined): AcceptedRequest | undefined =>
  record?.task?.result ? undefined : record?.task;

export const withReply = (
  record: AgentLedgerEntry,
  { id, seq }: AgentRequest,
  result: AgentResult,
): AgentLedgerEntry => ({
  ...record,
  seq,
  reply: { id, result },
});

export const withAcceptedRequest = (
  record: AgentLedgerEntry,
  ask: AgentRequest,
  journal: Journal | undefined,
): AgentLedgerEntry => ({
  seq: ask.seq,
  task: { ask, tentative: true, begun: false, lastBefore: journal?.last?.startedAt },
  displaced: record.task?.begun === false && !record.task.result ? record.displaced : record.task,
  reached: record.reached,
});

export const withRequestConfirmed = (record: AgentLedgerEntry): AgentLedgerEntry => ({
  ...record,
  task: record.task && { ...record.task, tentative: undefined },
});

export const withRequestStarted = (record: AgentLedgerEntry): AgentLedgerEntry => ({
  ...record,
  task: record.task && { ...record.task, begun: true },
  displaced: undefined,
});

export function withRequestResult(record: AgentLedgerEntry, result: AgentResult, wasQueued: boolean): AgentLedgerEntry {
  if (!record.task) return record;
  const { ask } = record.task;
  // Whoever asked for a queued task may have left, and must hear of its refusal later.
  if (result.kind === "refused" && !record.task.begun && !wasQueued) {
    return { ...record, task: record.displaced, displaced: undefined, reply: { id: ask.id, result } };
  }
  const reached = result.kind === "done" ? ask.settings : record.reached;
  return { ...record, task: { ...record.task, result }, displaced: undefined, reached };
}

export const refusedResult = (path: string, message: string): AgentResult => ({
  kind: "refused",
  faults: [{ path, message }],
});

/** The answer to a request that must not disturb what is running. */
export function conflictResult(
  ledger: AgentLedger,
  pool: string,
  ask: AgentRequest,
  journal: Journal | undefined,
): AgentResult | undefined {
  const running = activeRequest(ledger.get(pool))?.ask.owner;
  const { owner, action, settings } = ask;
  // A replacement has taken the pool over, and Pulumi is deleting what it replaced.
  if (action === "delete") return (running ?? journal?.owner ?? owner).id === owner.id ? undefined : { kind: "done" };
  if (running && running.id !== owner.id && (running.scope !== owner.scope || running.name !== owner.name)) {
    return refusedResult("", `pool ${pool} of this cluster already belongs to ${running.name} in ${running.scope}.`);
  }
  const former = settings.renamedFrom;
  if (typeof former !== "string" || former === pool || !activeRequest(ledger.get(former))) return undefined;
  return refusedResult("renamedFrom", `the agent is still working on pool ${former}. Rename it once that has ended.`);
}

/** The pool that this one has to wait for, or that has failed ahead of it. */
export function blockingDependencyOf(
  ledger: AgentLedger,
  pool: string,
): { name: string; hasFailed: boolean } | undefined {
  const dependencies = [...ledger].flatMap(([name, { task: other }]) =>
    name !== pool && other?.result?.kind !== "done" && other?.ask.followers.some((follower) => follower.name === pool)
      ? { name, hasFailed: other.result !== undefined }
      : [],
  );
  return dependencies.find(({ hasFailed }) => hasFailed) ?? dependencies[0];
}

/** How a task failed, if its replica died before it could note that. Running it again would repeat the failure. */
export function unrecordedFailure(
  { begun: hasBegun, lastBefore }: AcceptedRequest,
  journal: Journal | undefined,
): AgentResult | undefined {
  if (!hasBegun || !journal) return undefined;
  const { operation, last } = journal;
  if (operation?.stopped) {
    return { kind: "stopped", message: "The rollout stopped just as the agent restarted. Its earlier log says why." };
  }
  if (operation || last?.cause === undefined || last.startedAt === lastBefore) return undefined;
  return { kind: "rolledBack", message: `${last.cause}\nThe pool was rolled back.` };
}
