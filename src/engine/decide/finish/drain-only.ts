/** The end of a drain whose servers somebody else deletes. */
import { ensureHooksPassed } from "../hooks.ts";
import type { PoolContext } from "../pool-context.ts";

/** The nodes stay cordoned, and keep the marks that say whose cordon it is. */
export function finishDrainOnly(pool: PoolContext): void {
  const { plan, membership, operation } = pool;
  const keyOf = (group: string): string => `confirm ${operation.id} ${group}`;
  const unconfirmed = membership.groups.filter(({ name }) => !plan.isDone(keyOf(name)));
  for (const group of unconfirmed) {
    plan.act({ kind: "confirm", key: keyOf(group.name), reason: "confirming that the nodes are drained", group });
  }
  if (unconfirmed.length > 0 || !ensureHooksPassed(pool, "postRollout")) return;
  plan.journalWrites.set(pool.name, undefined);
  plan.outcome = {
    kind: "done",
    journal: undefined,
    nodes: membership.leaving.flatMap(({ node }) => node?.name ?? []),
  };
}
