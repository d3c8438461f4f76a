/** Finds the pools that would adopt a cluster's servers as they are. It writes nothing. */
import type { Cluster, ImportProposal, ImportRequest } from "../../drivers/plugin.ts";
import type { ConnectionConfig } from "../connection/adapters.ts";
import type { ClusterReader } from "../connection/cluster-reader.ts";
import { withClusterReader } from "../connection/reader-cache.ts";
import { adapters } from "../connection/real-adapters.ts";

export type { ImportProposal };

/** Where the cluster's own driver cannot change a group's image, another driver's pool has to take the group's place. */
async function proposeSuccessors(
  reader: ClusterReader,
  cluster: Cluster,
  { nodes, journals, view }: ImportRequest,
  adoptions: readonly ImportProposal[],
): Promise<ImportProposal[]> {
  const { drivers } = reader;
  const guest = drivers.all.find(({ name, sharesClusters }) => sharesClusters && name !== cluster.driver);
  if (view.forcedImageId === undefined || !guest) return [];
  const all = [...view.groups.values()];
  const groups = all.filter(
    ({ controlPlane, size, settings }) =>
      !controlPlane && size > 0 && drivers.ofSettings(settings).name === cluster.driver,
  );
  const takenNames = new Set([
    ...journals.keys(),
    ...all.flatMap(({ madeFor }) => madeFor ?? []),
    ...adoptions.flatMap((adoption) => ("pool" in adoption ? adoption.pool : [])),
  ]);
  const request = { nodes, groups, imageId: view.forcedImageId, takenNames };
  return (await (await reader.session(guest.name)).proposeSuccessors?.(cluster, request)) ?? [];
}

async function readImportProposals(reader: ClusterReader, reference: string): Promise<ImportProposal[]> {
  const { drivers } = reader;
  const nodes = (await reader.nodesAndJournals().catch(() => undefined))?.nodes;
  const suggested =
    drivers.recognizing(reference, nodes ?? []) ?? (nodes && drivers.all.find((driver) => driver.canImport?.(nodes)));
  const cluster = await reader.locate(reference, suggested?.name);
  const view = await reader.cloudView(cluster);
  const session = await reader.session(cluster.driver);
  const request = { ...(await reader.nodesAndJournals()), view };
  const adoptions = await session.proposeImports(cluster, request);
  return [...adoptions, ...(await proposeSuccessors(reader, cluster, request, adoptions))];
}

export const findImportProposals = (
  connectionConfig: ConnectionConfig,
  signal: AbortSignal,
): Promise<ImportProposal[]> =>
  withClusterReader(adapters, connectionConfig, signal, (reader) =>
    readImportProposals(reader, connectionConfig.access.cluster),
  );
