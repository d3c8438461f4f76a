/** Finds the pools that would adopt a cluster's servers as they are. It writes nothing. */
import type { ImportProposal } from "../../drivers/plugin.ts";
import type { ConnectionConfig } from "../connection/adapters.ts";
import type { ClusterReader } from "../connection/cluster-reader.ts";
import { withClusterReader } from "../connection/reader-cache.ts";
import { adapters } from "../connection/real-adapters.ts";

export type { ImportProposal };

async function readImportProposals(reader: ClusterReader, reference: string): Promise<ImportProposal[]> {
  const nodes = (await reader.nodesAndJournals().catch(() => undefined))?.nodes;
  const suggested = nodes && reader.drivers.all.find((driver) => driver.canImport?.(nodes));
  const cluster = await reader.locate(reference, suggested?.name);
  const view = await reader.cloudView(cluster);
  const session = await reader.session(cluster.driver);
  return session.proposeImports(cluster, { ...(await reader.nodesAndJournals()), view });
}

export const findImportProposals = (
  connectionConfig: ConnectionConfig,
  signal: AbortSignal,
): Promise<ImportProposal[]> =>
  withClusterReader(adapters, connectionConfig, signal, (reader) =>
    readImportProposals(reader, connectionConfig.access.cluster),
  );
