/** The end of a drain whose servers somebody else deletes. */
import { passesHooks } from "../hooks.ts";
import type { Pool } from "../pool-context.ts";

/** The nodes stay cordoned, and keep the marks that say whose cordon it is. */
export function handOver(pool: Pool): void {
  const { plan, roster, operation } = pool;
  const keyOf = (group: string): string => `confirm ${operation.id} ${group}`;
  const unconfirmed = roster.groups.filter(({ name }) => !plan.isDone(keyOf(name)));
  for (const group of unconfirmed) {
    plan.act({ kind: "confirm", key: keyOf(group.name), reason: "confirming that the nodes are drained", group });
  }
  if (unconfirmed.length > 0 || !passesHooks(pool, "postRollout")) return;
  plan.writes.set(pool.name, undefined);
  plan.outcome = { kind: "done", journal: undefined, nodes: roster.leaving.flatMap(({ node }) => node?.name ?? []) };
}
