/** Refuses to begin what would end in the loss of local data, and names the data that the config gives up. */
import type { ConfigFault } from "../../errors.ts";
import { describeKept, localDataOf } from "../local-data.ts";
import type { Pool } from "../pool.ts";
import { counted, listed } from "../words.ts";

const MAX_NAMED = 10;

export function localDataFaults(pool: Pool): ConfigFault[] {
  // The way back is never closed. A server that holds data then stays, and the run says so at its end.
  if (pool.operation.rollback) return [];
  const kept = [...localDataOf(pool).kept];
  const messages = kept.slice(0, MAX_NAMED).map(([nodeName, data]) => describeKept(nodeName, data));
  if (kept.length > MAX_NAMED) messages.push(`${counted(kept.length - MAX_NAMED, "more node")} hold local data.`);
  return messages.map((message) => ({ path: "rollout.discardLocalData", message }));
}

export function warnOfDiscardedData(pool: Pool): void {
  const { plan, snapshot } = pool;
  const { discarded, discardedVolumes } = localDataOf(pool);
  const descriptions = [...new Set([...discarded.values()].flat().map(({ description }) => description))].sort();
  if (descriptions.length === 0) return;
  plan.warn(`This data goes with its servers, as rollout.discardLocalData allows: ${listed(descriptions, MAX_NAMED)}.`);
  const unused = [...discardedVolumes]
    .filter((volume) => volume.nodeAffinity && snapshot.cluster.storage.usersOf(volume).size === 0)
    .map(({ claim = "" }) => claim);
  if (unused.length === 0) return;
  plan.warn(
    `No pod uses these claims now. Delete them, or their next pods will find no node: ${listed(unused.sort())}.`,
  );
}
