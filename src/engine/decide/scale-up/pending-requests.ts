/**
 * Some clouds list a server long after it was requested, and have no idempotency key to recognise a repeated request.
 * Each request is therefore journalled, and a run that takes over waits for its servers before it asks again.
 */
import { isDeepStrictEqual } from "node:util";
import type { GroupRequest } from "../../ports.ts";
import { groupKey } from "../actions.ts";
import { updateOperation, type PoolContext } from "../pool-context.ts";
import { driverRulesOf } from "../../model/driver-rules.ts";

/**
 * The wait is short, because a request that was never sent costs all of it. A server that comes later is drained as
 * surplus.
 */
const LATE_SERVERS_TIMEOUT_MS = 45_000;

export function journalServerRequest(pool: PoolContext, { name: group, size }: GroupRequest): void {
  const serverRequest = { group, size, run: pool.plan.state.joinedAt };
  const { operation } = pool.plan.journalWrites.get(pool.name) ?? pool.journal;
  if (
    driverRulesOf(pool.plan.state.goal).capabilities.lateServers &&
    !isDeepStrictEqual(operation?.serverRequest, serverRequest)
  ) {
    updateOperation(pool, () => ({ serverRequest }));
  }
}

export const hasRequestFromEarlierRun = ({ operation: { serverRequest }, plan }: PoolContext): boolean =>
  serverRequest !== undefined && serverRequest.run !== plan.state.joinedAt;

/**
 * Returns true while servers that an earlier run asked for may still appear. Clears the request from the journal once
 * it is filled or has timed out.
 */
export function waitForLateServers(pool: PoolContext): boolean {
  const { operation, snapshot, plan } = pool;
  if (!operation.serverRequest) return false;
  const { group, size } = operation.serverRequest;
  const isFilled = (snapshot.cloud.groups.get(group)?.size ?? 0) >= size;
  const describe = (): string => `servers of ${group} that an earlier run asked for, which the cloud may list late`;
  const isResolved = hasRequestFromEarlierRun(pool)
    ? isFilled ||
      plan.wait({ reason: "ServerProvisioning", key: "late servers", limitMs: LATE_SERVERS_TIMEOUT_MS, describe })
    : isFilled && !plan.state.actionsInFlight.has(groupKey(group));
  if (isResolved) updateOperation(pool, () => ({ serverRequest: undefined }));
  return hasRequestFromEarlierRun(pool);
}
