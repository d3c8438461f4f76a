import { journalOf } from "../../service/index.ts";

/** A pool that removes a server through Magnum has drained it, and holds the lock while it waits for the server to go. */
export const poolRemoving = (serverId: string, journals: ReadonlyMap<string, string>): string | undefined =>
  journals
    .keys()
    .find((pool) => journalOf(pool, journals)?.operation?.removals.some((each) => each.serverId === serverId));
