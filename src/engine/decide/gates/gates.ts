/** What people have a say in while a rollout runs: orders, the approval gate and maintenance windows. */
import { nextOpening } from "../../../config/schema/maintenance-window.ts";
import { awaitsControlPlane } from "../control-plane/ordering.ts";
import { passesHooks } from "../hooks.ts";
import { notify } from "../notifications.ts";
import { amend, type Pool } from "../pool-context.ts";
import { isStarted } from "../pool-members.ts";

/**
 * How far a pool may go by itself. "finishing": drains under way go on, and no other starts. "canary": one node may
 * drain until a pod is healthy on the new ones, and none is removed. "held": no pod moves, and no server comes or goes.
 */
export type Leash = "free" | "finishing" | "canary" | "held";

const hasCanary = ({ onTrial, bounds, roster }: Pool): boolean =>
  onTrial && bounds.proven > 0 && roster.leaving.length > 0;

export const awaitsApproval = (pool: Pool): boolean =>
  pool.spec.rollout.approval && !pool.operation.approval?.granted && hasCanary(pool);

const awaitsCanaryHooks = (pool: Pool): boolean =>
  pool.spec.hooks.canary.length > 0 && pool.operation.canary !== "passed" && hasCanary(pool);

export function obeyAbort({ plan, operation }: Pool): void {
  if (plan.order?.kind !== "abort" || operation.rollback || operation.stage === "closing") return;
  plan.fail(`The rollout was aborted by ${plan.order.by}.`, "rollback");
}

/** The canary has done its part. Only a `resume` that comes after this approves it. */
export function reachGate(pool: Pool): void {
  if (awaitsCanaryHooks(pool)) amend(pool, () => ({ canary: "due" }));
  else amend(pool, () => ({ approval: { afterOrder: pool.plan.order?.id ?? "", granted: false } }));
}

function awaitApproval(pool: Pool, afterOrder: string): void {
  const { plan, name } = pool;
  if (plan.order?.kind === "resume" && plan.order.id !== afterOrder) {
    plan.inform(`Approved by ${plan.order.by}.`);
    return amend(pool, () => ({ approval: { afterOrder, granted: true } }));
  }
  const request = `Try the new nodes, then run "node-rollout resume ${name}" or "node-rollout abort ${name}".`;
  plan.wait({ pressing: true, openEnded: true, describe: () => `approval. ${request}` });
  notify(pool, "approvalNeeded", `Pool ${name} waits for approval. ${request}`);
}

/** When the next drain may begin. A rollback waits for no window. */
function nextDrainAt({ spec, operation, roster, snapshot, forced }: Pool): number {
  const isFree = operation.rollback !== undefined || forced || roster.leaving.every(isStarted);
  return isFree ? snapshot.now : nextOpening(spec.rollout.windows, snapshot.now);
}

function isOutsideWindows(pool: Pool): boolean {
  const opening = nextDrainAt(pool);
  if (pool.plan.hasCome(opening)) return false;
  const describe = (): string => `the next maintenance window, at ${new Date(opening).toISOString().slice(0, 16)}Z`;
  pool.plan.wait({ openEnded: true, describe });
  return true;
}

/** No drain is under way, and no node that we took away lacks its successor. */
function needsNoNewNodes({ roster: { leaving }, operation, bounds }: Pool): boolean {
  const hasTakenNone = !operation.target?.inPlace && operation.removed + operation.removals.length === 0;
  return (
    leaving.length > 0 && !leaving.some(isStarted) && (hasTakenNone || leaving.length + bounds.proven >= bounds.size)
  );
}

/** A pod that somebody deploys would otherwise land on an untried image, while nobody expects a rollout. */
export function mayOpenNodes(pool: Pool): boolean {
  const isWaiting = pool.plan.order?.kind === "pause" || nextDrainAt(pool) > pool.snapshot.now;
  return !isWaiting || !needsNoNewNodes(pool);
}

/** Servers boot ahead of a window by twice the time that they last took, or else by all that they may take. */
export function mayBoot(pool: Pool): boolean {
  const { bootMs = Infinity, proofMs = 0 } = pool.journal.timings ?? {};
  const leadMs = Math.min(pool.spec.rollout.bootTimeout, 2 * (bootMs + proofMs));
  return pool.plan.hasCome(nextDrainAt(pool) - leadMs) || !needsNoNewNodes(pool);
}

export function leashOf(pool: Pool): Leash {
  const { plan, name, operation } = pool;
  const { order } = plan;
  if (order?.kind === "pause") {
    plan.wait({
      pressing: true,
      openEnded: true,
      describe: () => `"node-rollout resume ${name}", as ${order.by} has paused the rollout`,
    });
    notify(pool, "paused", `The rollout of pool ${name} was paused by ${order.by}.`, order.id);
    return "held";
  }
  if (awaitsCanaryHooks(pool) && operation.canary === "due") {
    if (passesHooks(pool, "canary")) amend(pool, () => ({ canary: "passed" }));
    return "held";
  }
  if (awaitsApproval(pool) && operation.approval) {
    awaitApproval(pool, operation.approval.afterOrder);
    return "held";
  }
  const isOutside = isOutsideWindows(pool) || awaitsControlPlane(pool);
  if ((awaitsApproval(pool) || awaitsCanaryHooks(pool)) && (!isOutside || pool.roster.leaving.some(isStarted)))
    return "canary";
  return isOutside ? "finishing" : "free";
}
