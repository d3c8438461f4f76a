/** An operation that is held before its start has its id already, so that a pause or an abort can be addressed to it. */
import type { Journal, Operation } from "../../journal.ts";
import type { JournalWithOperation } from "./operation.ts";

/** Gives an operation the id that it had while it was held, unless the config now asks for something else. */
export function withPendingId({ pending, operation, ...journal }: JournalWithOperation): JournalWithOperation {
  const isSame = pending !== undefined && operation.changesServers && pending.hash === operation.target?.hash;
  return { ...journal, operation: isSame ? { ...operation, id: pending.id } : operation };
}

export const withPending = (journal: Journal, { id, target }: Operation): Journal => ({
  ...journal,
  pending: { id, hash: target?.hash },
});
