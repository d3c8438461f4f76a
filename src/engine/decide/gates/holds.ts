/** With `whenHeld: return`, ends a run that has only a hold to wait for, and journals what that is. */
import { asApplyGoal, mayReturnHeld } from "../../goal.ts";
import type { Journal } from "../../journal.ts";
import { describeHold, isHoldReason } from "../../model/holds.ts";
import type { PoolContext } from "../pool-context.ts";
import { nodeNames } from "../pool-members.ts";
import type { Wait } from "../reconcile-plan.ts";
import { checkBootWindow, waitForWindow } from "./gates.ts";
import { waitForHeldPool } from "./held-pools.ts";

export function returnHeld(
  { plan, name, snapshot }: PoolContext,
  journal: Journal,
  { reason, describe, until }: Wait,
): void {
  const waitingFor = describe().replace(/\.$/, "");
  const time = until === undefined ? undefined : new Date(until).toISOString();
  const dependents = asApplyGoal(plan.state.goal)?.dependents ?? [];
  const held = { ...journal, held: { reason, waitingFor, until: time, dependents } };
  const message = `${describeHold(name, waitingFor)} A later run goes on.`;
  plan.journalWrites.set(name, held);
  plan.outcome = { kind: "held", reason, message, until: time, journal: held, nodes: nodeNames(snapshot, held) };
}

const holdOf = ({ plan }: PoolContext): Wait | undefined =>
  plan.waits.find(({ reason, isForHeldPool }) => isHoldReason(reason) || isForHeldPool);

/** A window that opens within `bootTimeout` is waited for, since the servers begin to boot for it by then. */
function returnsAt(
  { plan, spec: { rollout }, snapshot }: PoolContext,
  { isForHeldPool, until = Infinity }: Wait,
): boolean {
  if (isForHeldPool) return true;
  return mayReturnHeld(plan.state.goal) && rollout.whenHeld === "return" && until - snapshot.now > rollout.bootTimeout;
}

/** Returns the hold among this decision's waits at which the run ends, if there is one. */
export function holdToReturnAt(pool: PoolContext): Wait | undefined {
  const hold = holdOf(pool);
  return hold && returnsAt(pool, hold) ? hold : undefined;
}

/**
 * Returns what holds an operation that has yet to begin. It is then not journalled, so that the run which does begin it
 * makes every check afresh. Only a new generation waits for a held pool, so that a pool can still be resized or repaired.
 */
export function holdBeforeStart(pool: PoolContext): Wait | undefined {
  const { name, spec, operation, hasNewTemplate } = pool;
  if (!operation.changesServers) return undefined;
  const comesFirst = ({ held, settled }: Journal): boolean =>
    held?.dependents.includes(name) === true || (settled?.controlPlane === true && !spec.controlPlane);
  if (!(hasNewTemplate && waitForHeldPool(pool, comesFirst)) && !checkBootWindow(pool)) waitForWindow(pool);
  return holdToReturnAt(pool);
}

/** A soak is seen through like a boot or a move, because nobody would notice its failure. A pause hides its wait. */
export function hasNothingToWatch({ plan, operation: { soakingSince = -Infinity }, spec }: PoolContext): boolean {
  if (plan.command?.kind === "pause") return plan.waitUntil(soakingSince + spec.rollout.soak);
  return plan.command?.kind !== "abort" && plan.waits.every(({ openEnded }) => openEnded);
}

/** An earlier run's record stays for as long as the hold does, so that nobody is notified of it again. */
export function clearEndedHold(pool: PoolContext): void {
  const journal = pool.plan.journalWrites.get(pool.name) ?? pool.journal;
  if (journal.held && holdOf(pool)?.reason !== journal.held.reason)
    pool.plan.journalWrites.set(pool.name, { ...journal, held: undefined });
}
