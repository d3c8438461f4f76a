/** The cloud would refuse to remove a locked server, so its pods are not moved for nothing. */
import type { FieldError } from "../../../lib/errors.ts";
import { formatDuration, formatList } from "../../../lib/text.ts";
import { traitsOf } from "../../goal.ts";
import type { PoolContext } from "../pool-context.ts";
import { isUp, type Server } from "../pool-members.ts";

/** A lock does not hinder an update hook, or a drain after which somebody else deletes the server. */
export const isBlockedByLock = ({ plan, operation }: PoolContext, { member, outdated }: Server): boolean =>
  member.locked === true &&
  traitsOf(plan.state.goal).managesServers &&
  !(outdated && operation.target?.inPlace?.method === "hook");

/** Pods still leave a locked server that is down, or whose generation is being rolled back. */
export const isKeptByLock = (pool: PoolContext, server: Server): boolean =>
  isBlockedByLock(pool, server) && server.established && isUp(server);

function describeLocked(pool: PoolContext): string | undefined {
  const locked = pool.membership.leaving.filter((server) => isBlockedByLock(pool, server));
  if (locked.length === 0) return undefined;
  const names = formatList(locked.map(({ member }) => `${member.name} (${member.id})`));
  return `${locked.length === 1 ? `server ${names} is` : `servers ${names} are`} locked`;
}

const REMEDY = "Find out why, and remove the lock in the cloud.";

export function lockedServerErrors(pool: PoolContext): FieldError[] {
  const locked = describeLocked(pool);
  if (locked === undefined) return [];
  const message = `${locked}, and the cloud neither deletes nor rebuilds a locked server. ${REMEDY}`;
  return [{ path: "", message, reason: "ServerLocked" }];
}

/** Stops the run if a lock is still there a whole `drainTimeout` after the other pods have moved. */
export function awaitLockedServers(pool: PoolContext, isQuiet: boolean): void {
  const locked = describeLocked(pool);
  if (locked === undefined) return;
  const { plan, spec } = pool;
  const limitMs = spec.rollout.drainTimeout;
  const describe = (): string => `a lock to be removed: ${locked}`;
  if (
    !plan.wait({ reason: "ServerLocked", needsAttention: true, describe, ...(isQuiet && { key: "locked", limitMs }) })
  )
    return;
  plan.fail("ServerLocked", `Waited ${formatDuration(limitMs)} for ${describe()}. ${REMEDY}`, "stop");
}
