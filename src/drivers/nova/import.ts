/** Proposes Nova pools for the servers of a cluster that Magnum does not know. It writes nothing. */
import type { Adopter, AdoptionCandidate } from "./adopter.ts";
import { isControlPlane } from "../../engine/model/well-known.ts";
import type { z } from "zod";
import { formatFieldError } from "../../lib/errors.ts";
import { catchFieldErrors, allOrFieldErrors } from "../../lib/field-errors.ts";
import { reservePoolName, taintsConfig } from "../import-helpers.ts";
import { notAdoptableReason } from "./adoption-checks.ts";
import type { ImportProposal, ImportRequest } from "../plugin.ts";
import type { novaSchema } from "./schema.ts";
import type { Catalog } from "../../engine/ports.ts";
import type { Node } from "../../engine/model/cluster.ts";

type SimilarServers = readonly [AdoptionCandidate, ...AdoptionCandidate[]];

/** Servers with the same key can form one pool. */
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

function novaConfigOf(servers: SimilarServers): z.input<typeof novaSchema> {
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

async function propose(
  catalog: Catalog,
  nodes: readonly Node[],
  servers: SimilarServers,
  pool: string,
): Promise<ImportProposal[]> {
  const [{ imageId, flavorId = "" }] = servers;
  if (imageId === undefined)
    return servers.map(({ name }) => skip(name, "runs an image that the cloud does not tell."));
  const { value, fieldErrors } = await catchFieldErrors(
    allOrFieldErrors([catalog.image(imageId), catalog.flavor(flavorId)]),
  );
  const causes = fieldErrors.map(formatFieldError).join(" ");
  if (!value) return servers.map(({ name }) => skip(name, `cannot be adopted. ${causes}`));
  const [image, flavor] = value;
  const taints = taintsConfig(servers, nodes);
  const config = { image: image.id, flavor: flavor.name, size: servers.length, ...taints, nova: novaConfigOf(servers) };
  return [{ kind: "adopt", pool, config, imageName: image.name }];
}

export async function proposeNovaImports(
  catalog: Catalog,
  adopter: Adopter,
  { nodes, journals, view }: ImportRequest,
): Promise<ImportProposal[]> {
  const findings = await Promise.all(
    nodes.map(async (node) => {
      const { serverId = "", name } = node;
      const server = view.serverIds.has(serverId) ? await adopter.candidate(serverId) : undefined;
      if (!server) return skip(name, "is not in this project.");
      const role = isControlPlane(node) ? "is of the control plane, whose pool needs controlPlane too." : undefined;
      const reason = notAdoptableReason(server, { nodes, view }) ?? role;
      return reason === undefined ? server : skip(name, reason);
    }),
  );
  const adoptable = findings.filter((finding) => "id" in finding);
  const taken = new Set([...journals.keys(), ...view.groups.values().flatMap(({ madeFor = "" }) => [madeFor])]);
  const proposals = [...Map.groupBy(adoptable, groupingKeyOf).values()].map(async ([first, ...rest]) =>
    first ? propose(catalog, nodes, [first, ...rest], reservePoolName("workers", taken)) : [],
  );
  return [...(await Promise.all(proposals)).flat(), ...findings.filter((finding) => "kind" in finding)];
}
