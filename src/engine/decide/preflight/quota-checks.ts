/** Finds a quota that an operation would run out of, at its start or at any later step. */
import type { FieldError } from "../../../lib/errors.ts";
import { formatList } from "../../../lib/text.ts";
import type { GroupTemplate } from "../../journal.ts";
import type { Group, QuotaAmounts } from "../../model/cloud.ts";
import {
  addAmounts,
  describeShortages,
  freeAmountsOf,
  serverAmountsOf,
  type Shortage,
  shortagesOf,
  takeAmounts,
} from "../../model/quota.ts";
import type { PoolContext } from "../pool-context.ts";
import type { Server } from "../pool-members.ts";
import { amountsFor, type QuotaDemand, quotaDemandOf } from "../scale-up/quota.ts";

/** How many new servers must exist before the first old one can go, and why, if that is all of them. */
export interface ServersNeeded {
  readonly count: number;
  readonly why: string;
}

const NO_SERVER: QuotaDemand = { id: "", name: "", vcpus: 0, ramMiB: 0 };

/** What is not known of an old server is taken to be as on a new one. */
function amountsFreedBy({ journal }: PoolContext, { group }: Server, demand: QuotaDemand): QuotaAmounts {
  const { flavor } = journal.settled ?? {};
  const isKnown = flavor?.name === group.flavorName && flavor.vcpus > 0;
  return serverAmountsOf(isKnown ? flavor : demand, group.quotaUsage ?? demand.usage);
}

const sumFreedBy = (pool: PoolContext, servers: readonly Server[], demand: QuotaDemand): QuotaAmounts =>
  servers.reduce<QuotaAmounts>((sum, server) => addAmounts(sum, amountsFreedBy(pool, server, demand)), {});

/** These groups are deleted when the operation closes. The one that it leaves is kept as the spare. */
function groupsToDelete({ membership, journal, operation }: PoolContext): Group[] {
  const { target } = operation;
  const spare = journal.settled?.group === target?.group ? journal.spare : journal.settled?.group;
  return membership.groups.filter(({ name, can }) => can.delete && (!target || ![target.group, spare].includes(name)));
}

/**
 * Returns what another pool will have taken once it is done, which may be less than nothing. For example, a pool of 3
 * that now has 5 servers frees 2. Its surge does not count, because pools that lack quota take turns.
 */
function netAmountsOf(pool: PoolContext): QuotaAmounts {
  const { operation, membership, bounds } = pool;
  const { target } = operation;
  const demand = target ? quotaDemandOf(pool, target) : NO_SERVER;
  const added = target && bounds.size > 0 ? amountsFor(demand, bounds.size - membership.staying.length) : {};
  const servers = sumFreedBy(pool, [...membership.leaving, ...membership.removing], demand);
  const freed = groupsToDelete(pool).reduce((sum, group) => addAmounts(sum, group.quotaUsage?.perGroup), servers);
  return addAmounts(added, freed, -1);
}

/**
 * Returns what the pool holds beyond today once its last new server is there. That is its peak if the new servers take
 * more than the old. For example, 3 servers of 4 cores give way to 3 of 8, each new one before an old one goes. The
 * first step takes 8 cores, and the last 3 * 8 - 2 * 4 = 16.
 */
function lastStepAmounts(pool: PoolContext, demand: QuotaDemand, first: number): QuotaAmounts {
  const { membership, bounds } = pool;
  const kept = Math.max(0, first - Math.max(0, bounds.unrequested - membership.leaving.length));
  return addAmounts(
    amountsFor(demand, bounds.unrequested),
    sumFreedBy(pool, membership.leaving.slice(kept), demand),
    -1,
  );
}

function groupQuotaAdvice(pool: PoolContext, demand: QuotaDemand, shortages: readonly Shortage[]): string | undefined {
  if (!shortages.some(({ name }) => demand.usage?.perGroup?.[name])) return undefined;
  const empty = pool.membership.groups.filter(({ size, can }) => size === 0 && can.delete).map(({ name }) => name);
  const unused = empty.length > 0 ? `the empty node group ${formatList(empty)}` : "a node group that is not in use";
  return `Raise the quota, or delete ${unused}.`;
}

function describeClaims(
  claims: readonly { readonly pool: string; readonly amounts: QuotaAmounts }[],
  shortages: readonly Shortage[],
): string {
  const sharing = claims.filter(({ amounts }) => shortages.some(({ name }) => (amounts[name] ?? 0) > 0));
  return sharing.length > 0 ? ` beside what pool ${formatList(sharing.map(({ pool }) => pool))} will take` : "";
}

function groupSizeErrors({ bounds }: PoolContext, target: GroupTemplate, { usage }: QuotaDemand): FieldError[] {
  const { name, limit = Infinity } = usage?.maxServers ?? {};
  if (name === undefined || bounds.size <= limit) return [];
  const message =
    `node group ${target.group} would have ${bounds.size} servers, and the project's quota of ${name} is ${limit}. ` +
    "Raise the quota, or lower the size.";
  return [{ path: "size", message, reason: "QuotaExceeded" }];
}

const noSurgeAdvice = ({ spec }: PoolContext): string =>
  spec.rollout.maxUnavailable === "auto" ? "set rollout.maxSurge to 0" : "set rollout.maxUnavailable to 1";

export function quotaErrors(
  pool: PoolContext,
  target: GroupTemplate,
  others: readonly PoolContext[],
  { count, why }: ServersNeeded,
): FieldError[] {
  const { membership, bounds, snapshot } = pool;
  // An update in place asks for no server.
  if (bounds.unrequested <= membership.leaving.filter(({ outdated }) => outdated).length) return [];
  const demand = quotaDemandOf(pool, target);
  const claims = others.map((other) => ({ pool: other.name, amounts: netAmountsOf(other) }));
  const free = claims.reduce((left, { amounts }) => takeAmounts(left, amounts), freeAmountsOf(snapshot.cloud.quota));
  const growth = Math.max(0, bounds.unrequested - membership.leaving.length);
  const first = Math.min(bounds.unrequested, count + growth);
  const atFirst = shortagesOf(free, amountsFor(demand, first));
  const shortages = atFirst.length > 0 ? atFirst : shortagesOf(free, lastStepAmounts(pool, demand, first));
  if (shortages.length === 0) return groupSizeErrors(pool, target, demand);
  const isRoll = membership.leaving.length > 0 && growth === 0;
  const fitsWithNoSurge = isRoll && !why && shortagesOf(free, lastStepAmounts(pool, demand, 0)).length === 0;
  const servers = atFirst.length > 0 ? `${Math.max(1, first)} more` : `all ${bounds.unrequested} servers`;
  const groupAdvice = groupQuotaAdvice(pool, demand, shortages);
  const message =
    `the project's quota has no room for ${servers} of flavor ${demand.name} (${describeShortages(shortages)})` +
    describeClaims(claims, shortages) +
    `${why && `, and ${why}`}. ` +
    (groupAdvice ?? `Raise the quota, or ${fitsWithNoSurge ? noSurgeAdvice(pool) : "lower the size"}.`);
  const path = isRoll && (fitsWithNoSurge || why) ? "rollout.maxSurge" : "size";
  return [{ path: groupAdvice ? "" : path, message, reason: "QuotaExceeded" }];
}
