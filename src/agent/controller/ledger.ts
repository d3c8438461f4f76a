/**
 * The ledger records the requests that the agent has accepted, and how they ended, for the next leader. It is a stored
 * format.
 */
import { z } from "zod";
import { RolloutError } from "../../lib/errors.ts";
import type { Reason } from "../../lib/reasons.ts";
import type { Journal } from "../../engine/journal.ts";
import {
  type AgentRequest,
  agentRequestSchema,
  replySchema,
  type AgentResult,
  resultSchema,
} from "../../clients/mailbox/messages.ts";
import { blockingDependency, type DependencyState } from "../../lib/dependency-order.ts";

const acceptedRequestSchema = z.object({
  ask: agentRequestSchema,
  /** Its sender may not know that it is taken up, and so may still withdraw it. */
  tentative: z.boolean().optional(),
  /** The request has passed the preflight checks. */
  begun: z.boolean(),
  /** This is when the pool's last finished rollout had started, as read when this request was accepted. */
  lastBefore: z.string().optional(),
  result: resultSchema.optional(),
});

const ledgerEntrySchema = z.object({
  /** This is the number of the latest request that was answered. */
  seq: z.number(),
  task: acceptedRequestSchema.optional(),
  /** This earlier request becomes the current one again if the engine refuses the new one. */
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
      "StateCorrupted",
      "ConfigMap kube-system/node-rollout.agent is damaged, or from a newer release. " +
        "Upgrade the agent, or delete the ConfigMap.",
      { next: "rerun" },
    );
  }
}

export const activeRequest = (entry: AgentLedgerEntry | undefined): AcceptedRequest | undefined =>
  entry?.task?.result ? undefined : entry?.task;

export const withReply = (
  entry: AgentLedgerEntry,
  { id, seq }: AgentRequest,
  result: AgentResult,
): AgentLedgerEntry => ({
  ...entry,
  seq,
  reply: { id, result },
});

export const withAcceptedRequest = (
  entry: AgentLedgerEntry,
  ask: AgentRequest,
  journal: Journal | undefined,
): AgentLedgerEntry => ({
  seq: ask.seq,
  task: { ask, tentative: true, begun: false, lastBefore: journal?.last?.startedAt },
  displaced: entry.task?.begun === false && !entry.task.result ? entry.displaced : entry.task,
  reached: entry.reached,
});

export const withRequestConfirmed = (entry: AgentLedgerEntry): AgentLedgerEntry => ({
  ...entry,
  task: entry.task && { ...entry.task, tentative: undefined },
});

export const withRequestStarted = (entry: AgentLedgerEntry): AgentLedgerEntry => ({
  ...entry,
  task: entry.task && { ...entry.task, begun: true },
  displaced: undefined,
});

export function withRequestResult(entry: AgentLedgerEntry, result: AgentResult, wasQueued: boolean): AgentLedgerEntry {
  if (!entry.task) return entry;
  const { ask } = entry.task;
  // Whoever asked for a queued request may have left, and must hear of its refusal later.
  if (result.kind === "refused" && !entry.task.begun && !wasQueued) {
    return { ...entry, task: entry.displaced, displaced: undefined, reply: { id: ask.id, result } };
  }
  const reached = result.kind === "done" ? ask.settings : entry.reached;
  return { ...entry, task: { ...entry.task, result }, displaced: undefined, reached };
}

export const refusedResult = (reason: Reason, path: string, message: string): AgentResult => ({
  kind: "refused",
  faults: [{ path, message, reason }],
});

/** The answer to a request that must not disturb what is running. */
export function conflictResult(
  ledger: AgentLedger,
  pool: string,
  request: AgentRequest,
  journal: Journal | undefined,
): AgentResult | undefined {
  const running = activeRequest(ledger.get(pool))?.ask.owner;
  const { owner, action, settings } = request;
  // A replacement has taken the pool over, and Pulumi is deleting what it replaced.
  if (action === "delete") return (running ?? journal?.owner ?? owner).id === owner.id ? undefined : { kind: "done" };
  if (running && running.id !== owner.id && (running.scope !== owner.scope || running.name !== owner.name)) {
    return refusedResult(
      "OwnershipConflict",
      "",
      `pool ${pool} of this cluster already belongs to ${running.name} in ${running.scope}.`,
    );
  }
  const former = settings.renamedFrom;
  if (typeof former !== "string" || former === pool || !activeRequest(ledger.get(former))) return undefined;
  return refusedResult(
    "RolloutInProgress",
    "renamedFrom",
    `the agent is still working on pool ${former}. Rename it once that has ended.`,
  );
}

/** The pool that this one has to wait for, or that has failed ahead of it. */
export function blockingDependencyOf(
  ledger: AgentLedger,
  pool: string,
): { name: string; hasFailed: boolean } | undefined {
  const stateOf = (name: string): DependencyState => {
    const result = ledger.get(name)?.task?.result;
    if (!result) return "unfinished";
    return result.kind === "done" ? "done" : "failed";
  };
  const dependencies = [...ledger]
    .filter(([name, { task }]) => name !== pool && task?.ask.followers.some((dependent) => dependent.name === pool))
    .map(([name]) => name);
  const name = blockingDependency(dependencies, stateOf);
  return name === undefined ? undefined : { name, hasFailed: stateOf(name) === "failed" };
}

/**
 * Returns how a request failed, if its replica died before it could record that. Running it again would repeat the
 * failure.
 */
export function unrecordedFailure(
  { begun: hasBegun, lastBefore }: AcceptedRequest,
  journal: Journal | undefined,
): AgentResult | undefined {
  if (!hasBegun || !journal) return undefined;
  const { operation, last } = journal;
  if (operation?.stopped) {
    return {
      kind: "stopped",
      reason: "Interrupted",
      message: "The rollout stopped just as the agent restarted. Its earlier log says why.",
      next: "rerun",
    };
  }
  if (operation || last?.cause === undefined || last.startedAt === lastBefore) return undefined;
  return { kind: "rolledBack", reason: "RolledBack", message: `${last.cause}\nThe pool was rolled back.` };
}
