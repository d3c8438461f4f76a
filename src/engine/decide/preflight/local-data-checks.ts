/** Refuses to begin what would end in the loss of local data, and names the data that the config gives up. */
import type { ConfigFault } from "../../../lib/errors.ts";
import { fitsPattern, type LocalData } from "../../model/local-data.ts";
import { workloadIdOf } from "../../model/pods.ts";
import { describeKept, localDataOf } from "../scale-down/local-data.ts";
import type { Pool } from "../pool-context.ts";
import { counted, listed } from "../../../lib/text.ts";

const MAX_NAMED = 10;

export function localDataFaults(pool: Pool): ConfigFault[] {
  // The way back is never closed. A server that holds data then stays, and the run says so at its end.
  if (pool.operation.rollback) return [];
  const kept = [...localDataOf(pool).kept];
  const messages = kept.slice(0, MAX_NAMED).map(([nodeName, data]) => describeKept(nodeName, data));
  if (kept.length > MAX_NAMED) messages.push(`${counted(kept.length - MAX_NAMED, "more node")} hold local data.`);
  return messages.map((message) => ({ path: "rollout.discardLocalData", message }));
}

/** A name that is misspelt, or is a StatefulSet's where its claims are meant, would otherwise just seem to be ignored. */
export function warnOfUnusedNames(pool: Pool): void {
  const { spec, roster, operation, plan } = pool;
  if (roster.leaving.length === 0 || operation.rollback || operation.removed > 0) return;
  const { kept, discarded } = localDataOf(pool);
  const names = [...discarded.values()].flat().map(({ name }) => name);
  const unused = spec.rollout.discardLocalData.filter((pattern) => !names.some((name) => fitsPattern(pattern, name)));
  if (unused.length === 0 || kept.size + discarded.size === 0) return;
  plan.warn(
    `These in rollout.discardLocalData match no claim or host directory on the servers that go: ${listed(unused)}.`,
  );
}

function warnOfOnlyCopies({ plan, snapshot: { cluster } }: Pool, discarded: readonly LocalData[]): void {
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
    `These have no other replica to restore their data from, and will start empty: ${listed([...ids].sort())}.`,
  );
}

export function warnOfDiscardedData(pool: Pool): void {
  const { plan, snapshot } = pool;
  const { discarded, discardedVolumes } = localDataOf(pool);
  const descriptions = [...new Set([...discarded.values()].flat().map(({ description }) => description))].sort();
  if (descriptions.length === 0) return;
  plan.warn(`This data goes with its servers, as rollout.discardLocalData allows: ${listed(descriptions, MAX_NAMED)}.`);
  warnOfOnlyCopies(pool, [...discarded.values()].flat());
  const unused = [...discardedVolumes]
    .filter((volume) => volume.nodeAffinity && snapshot.cluster.storage.usersOf(volume).size === 0)
    .map(({ claim = "" }) => claim);
  if (unused.length === 0) return;
  plan.warn(
    `No pod uses these claims now. Delete them, or their next pods will find no node: ${listed(unused.sort())}.`,
  );
}
