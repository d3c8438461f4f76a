/** Nothing is running a held pool, so a pool that has to wait for one returns too, whatever its own `whenHeld` says. */
import { mayReturnHeld } from "../../goal.ts";
import type { Journal } from "../../journal.ts";
import type { PoolContext } from "../pool-context.ts";

/** Returns true, and records the wait, if another pool that passes the test is held. */
export function waitForHeldPool({ snapshot, plan }: PoolContext, comesFirst: (other: Journal) => boolean): boolean {
  if (!mayReturnHeld(plan.state.goal)) return false;
  const isRunning = ({ pool }: Journal): boolean => snapshot.rollouts.some(({ goal }) => goal.spec.name === pool);
  const other = snapshot.journals
    .values()
    .find((journal) => journal.held && !isRunning(journal) && comesFirst(journal));
  if (!other) return false;
  const describe = (): string => `pool ${other.pool}, which is held`;
  plan.wait({ reason: "WaitingForDependency", openEnded: true, isForHeldPool: true, describe });
  return true;
}
