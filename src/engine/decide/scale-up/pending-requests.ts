/**
 * Nova may list a server long after it was asked for, and takes no key by which a repeated request could be told.
 * So each request is journalled, and a run that takes over waits for its servers before it asks for others.
 */
import { isDeepStrictEqual } from "node:util";
import type { GroupRequest } from "../../ports.ts";
import { groupKey } from "../actions.ts";
import { amend, type Pool } from "../pool-context.ts";

/** A request that was never sent costs this whole wait, so it is short. A server that comes later is drained as surplus. */
const PATIENCE_MS = 45_000;

export function journalRequest(pool: Pool, { name: group, size }: GroupRequest): void {
  const serverRequest = { group, size, run: pool.plan.mission.joinedAt };
  const { operation } = pool.plan.writes.get(pool.name) ?? pool.journal;
  if (pool.spec.nova && !isDeepStrictEqual(operation?.serverRequest, serverRequest)) {
    amend(pool, () => ({ serverRequest }));
  }
}

export const hasEarlierRequest = ({ operation: { serverRequest }, plan }: Pool): boolean =>
  serverRequest !== undefined && serverRequest.run !== plan.mission.joinedAt;

/** True while servers that an earlier run asked for may still appear. A request that is settled is forgotten. */
export function awaitsLateServers(pool: Pool): boolean {
  const { operation, snapshot, plan } = pool;
  if (!operation.serverRequest) return false;
  const { group, size } = operation.serverRequest;
  const isFilled = (snapshot.cloud.groups.get(group)?.size ?? 0) >= size;
  const describe = (): string => `servers of ${group} that an earlier run asked for, which Nova may list late`;
  const isSettled = hasEarlierRequest(pool)
    ? isFilled || plan.wait({ key: "late servers", limitMs: PATIENCE_MS, describe })
    : isFilled && !plan.mission.busy.has(groupKey(group));
  if (isSettled) amend(pool, () => ({ serverRequest: undefined }));
  return hasEarlierRequest(pool);
}
