/** Refuses to begin what would end in the loss of local data, and names the data that the config gives up. */
import type { FieldError } from "../../../lib/errors.ts";
import { matchesGlob, type LocalData } from "../../model/local-data.ts";
import { workloadIdOf } from "../../model/pods.ts";
import { describeProtectedData, localDataOf } from "../scale-down/local-data.ts";
import type { PoolContext } from "../pool-context.ts";
import { pluralize, formatList } from "../../../lib/text.ts";

const MAX_NAMED = 10;

export function localDataErrors(pool: PoolContext): FieldError[] {
  // A rollback is never refused. A server that holds data then stays, and the run says so at its end.
  if (pool.operation.rollback) return [];
  const kept = [...localDataOf(pool).kept];
  const messages = kept.slice(0, MAX_NAMED).map(([nodeName, data]) => describeProtectedData(nodeName, data));
  if (kept.length > MAX_NAMED) messages.push(`${pluralize(kept.length - MAX_NAMED, "more node")} hold local data.`);
  return messages.map((message) => ({ path: "rollout.discardLocalData", message, reason: "LocalData" }));
}

/**
 * Without this warning, a misspelt pattern, or one that names a StatefulSet in place of its claims, would seem to be
 * ignored.
 */
export function warnOfUnusedDiscardPatterns(pool: PoolContext): void {
  const { spec, membership, operation, plan } = pool;
  if (membership.leaving.length === 0 || operation.rollback || operation.removed > 0) return;
  const { kept, discarded } = localDataOf(pool);
  const names = [...discarded.values()].flat().map(({ name }) => name);
  const unused = spec.rollout.discardLocalData.filter((pattern) => !names.some((name) => matchesGlob(pattern, name)));
  if (unused.length === 0 || kept.size + discarded.size === 0) return;
  plan.warn(
    "LocalData",
    `These in rollout.discardLocalData match no claim or host directory on the servers that go: ${formatList(unused)}.`,
  );
}

function warnOfOnlyCopies({ plan, snapshot: { cluster } }: PoolContext, discarded: readonly LocalData[]): void {
  const pods = discarded.flatMap(({ volume, writer }) =>
    volume ? [...cluster.storage.usersOf(volume)] : (writer ?? []),
  );
  const ids = new Set(
    pods
      .map(workloadIdOf)
      .filter((id) => (cluster.workloads.get(id)?.replicas ?? cluster.replicas.get(id)?.live) === 1),
  );
  if (ids.size === 0) return;
  plan.warn(
    "LocalData",
    `These have no other replica to restore their data from, and will start empty: ${formatList([...ids].sort())}.`,
  );
}

export function warnOfDiscardedData(pool: PoolContext): void {
  const { plan, snapshot } = pool;
  const { discarded, discardedVolumes } = localDataOf(pool);
  const descriptions = [...new Set([...discarded.values()].flat().map(({ description }) => description))].sort();
  if (descriptions.length === 0) return;
  plan.warn(
    "LocalData",
    `This data goes with its servers, as rollout.discardLocalData allows: ${formatList(descriptions, MAX_NAMED)}.`,
  );
  warnOfOnlyCopies(pool, [...discarded.values()].flat());
  const unused = [...discardedVolumes]
    .filter((volume) => volume.nodeAffinity && snapshot.cluster.storage.usersOf(volume).size === 0)
    .map(({ claim = "" }) => claim);
  if (unused.length === 0) return;
  plan.warn(
    "LocalData",
    `No pod uses these claims now. Delete them, or their next pods will find no node: ${formatList(unused.sort())}.`,
  );
}
