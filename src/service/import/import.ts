/** Finds the pools that would adopt a cluster's groups as they are. It writes nothing. */
import { parseJournals } from "../../engine/journal.ts";
import { novaPoolScopeOf } from "../../engine/model/nova-pool.ts";
import type { ConnectionConfig } from "../connection/adapters.ts";
import { catchFieldErrors } from "../errors.ts";
import { type ImportProposal, importProposalsOf, imageIdOf } from "./proposals.ts";
import { adapters } from "../index.ts";
import { isMagnumNode } from "../../drivers/nova/adoption-checks.ts";
import { findNovaImportProposals } from "../../drivers/nova/import.ts";
import type { ClusterReader } from "../connection/cluster-reader.ts";
import { withClusterReader } from "../connection/reader-cache.ts";

async function readImportProposals(
  reader: ClusterReader,
  connectionConfig: ConnectionConfig,
): Promise<ImportProposal[]> {
  // With Magnum's nodes, a name that Magnum lacks is a mistake.
  const hasNoMagnumNodes = (await reader.nodesAndJournals().catch(() => undefined))?.nodes.every(
    (node) => !isMagnumNode(node),
  );
  const cluster = await reader.locate(connectionConfig.access.cluster, hasNoMagnumNodes);
  if (cluster.standalone) return findNovaImportProposals(reader, cluster);
  const view = await reader.cloudView(cluster);
  const { nodes, journals } = await reader.nodesAndJournals();
  const candidates = [...view.groups.values()]
    .filter(({ controlPlane, settings }) => !controlPlane && !novaPoolScopeOf(settings))
    .map(async (group) => {
      const imageId = imageIdOf(group);
      const image = imageId === undefined ? undefined : await catchFieldErrors(reader.image(imageId));
      const flavor = await catchFieldErrors(reader.flavor(group.flavorName));
      return { group, image: image?.value, faults: [...(image?.faults ?? []), ...flavor.faults] };
    });
  return importProposalsOf(await Promise.all(candidates), parseJournals(journals), nodes);
}

export const findImportProposals = (
  connectionConfig: ConnectionConfig,
  signal: AbortSignal,
): Promise<ImportProposal[]> =>
  withClusterReader(adapters, connectionConfig, signal, (reader) => readImportProposals(reader, connectionConfig));
