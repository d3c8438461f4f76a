/** Proposes Nova pools for the servers of a cluster that Magnum does not know. It writes nothing. */
import type { AdoptionCandidate } from "./adopter.ts";
import { isControlPlane } from "../../engine/model/well-known.ts";
import type { PoolConfig } from "../../config/schema/pool.ts";
import type { Cluster } from "../../service/connection/cluster-identity.ts";
import { catchFieldErrors, allOrFieldErrors } from "../../service/errors.ts";
import { type ImportProposal, reservePoolName, taintsConfig } from "../../service/import/proposals.ts";
import type { ClusterReader } from "../../service/connection/cluster-reader.ts";
import { notAdoptableReason } from "./adoption-checks.ts";

type SimilarServers = readonly [AdoptionCandidate, ...AdoptionCandidate[]];

/** Servers that agree in all this can be one pool. */
const groupingKeyOf = ({
  imageId,
  flavorId,
  networks,
  securityGroups,
  keyPair,
  onVolume,
  volumeSize,
}: AdoptionCandidate): string =>
  JSON.stringify([imageId, flavorId, networks.toSorted(), securityGroups.toSorted(), keyPair, onVolume, volumeSize]);

function novaConfigOf(servers: SimilarServers): PoolConfig["nova"] {
  const [{ networks, securityGroups, keyPair, volumeSize }] = servers;
  return {
    networks: [...networks],
    securityGroups: [...securityGroups],
    keyPair,
    zones: [...new Set(servers.flatMap(({ zone }) => zone ?? []))].sort(),
    bootVolume: volumeSize === undefined ? undefined : { size: volumeSize },
    adopt: { servers: servers.map(({ id }) => id) },
  };
}

const skip = (server: string, reason: string): ImportProposal => ({ kind: "skip", server, reason });

async function propose(reader: ClusterReader, servers: SimilarServers, pool: string): Promise<ImportProposal[]> {
  const [{ imageId, flavorId = "" }] = servers;
  if (imageId === undefined)
    return servers.map(({ name }) => skip(name, "runs an image that the cloud does not tell."));
  const { value, faults } = await catchFieldErrors(allOrFieldErrors([reader.image(imageId), reader.flavor(flavorId)]));
  const causes = faults.map(({ path, message }) => `${path}: ${message}`).join(" ");
  if (!value) return servers.map(({ name }) => skip(name, `cannot be adopted. ${causes}`));
  const [image, flavor] = value;
  const taints = taintsConfig(servers, (await reader.nodesAndJournals()).nodes);
  const config = { image: image.id, flavor: flavor.name, size: servers.length, ...taints, nova: novaConfigOf(servers) };
  return [{ kind: "adopt", pool, config, imageName: image.name }];
}

export async function findNovaImportProposals(reader: ClusterReader, cluster: Cluster): Promise<ImportProposal[]> {
  const [view, driver, { nodes, journals }] = await Promise.all([
    reader.cloudView(cluster),
    reader.novaDriver(cluster),
    reader.nodesAndJournals(),
  ]);
  const findings = await Promise.all(
    nodes.map(async (node) => {
      const { serverId = "", name } = node;
      const server = view.serverIds.has(serverId) ? await driver.adopter.candidate(serverId) : undefined;
      if (!server) return skip(name, "is not in this project.");
      const role = isControlPlane(node) ? "is of the control plane, whose pool needs controlPlane too." : undefined;
      const reason = notAdoptableReason(server, { nodes, view }) ?? role;
      return reason === undefined ? server : skip(name, reason);
    }),
  );
  const adoptable = findings.filter((finding) => "id" in finding);
  const taken = new Set([...journals.keys(), ...view.groups.values().flatMap(({ madeFor = "" }) => [madeFor])]);
  const proposals = [...Map.groupBy(adoptable, groupingKeyOf).values()].map(async ([first, ...rest]) =>
    first ? propose(reader, [first, ...rest], reservePoolName("workers", taken)) : [],
  );
  return [...(await Promise.all(proposals)).flat(), ...findings.filter((finding) => "kind" in finding)];
}
