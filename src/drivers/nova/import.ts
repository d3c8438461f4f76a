/** Proposes Nova pools for the servers of a cluster that Magnum does not know. It writes nothing. */
import type { Candidate } from "./adopter.ts";
import { isControlPlane } from "../../engine/model/nova-pool.ts";
import type { PoolConfig } from "../../config/schema/pool.ts";
import type { Cluster } from "../../service/connection/cluster-identity.ts";
import { orFaults, together } from "../../service/errors.ts";
import { type Adoption, freeName, taintsConfig } from "../../service/import/proposals.ts";
import type { Survey } from "../../service/connection/cluster-reader.ts";
import { obstacleTo } from "./adoption-checks.ts";

type Batch = readonly [Candidate, ...Candidate[]];

/** Servers that agree in all this can be one pool. */
const kindOf = ({ imageId, flavorId, networks, securityGroups, keyPair, onVolume, volumeSize }: Candidate): string =>
  JSON.stringify([imageId, flavorId, networks.toSorted(), securityGroups.toSorted(), keyPair, onVolume, volumeSize]);

function novaOf(servers: Batch): PoolConfig["nova"] {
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

const skip = (server: string, reason: string): Adoption => ({ kind: "skip", server, reason });

async function propose(survey: Survey, servers: Batch, pool: string): Promise<Adoption[]> {
  const [{ imageId, flavorId = "" }] = servers;
  if (imageId === undefined)
    return servers.map(({ name }) => skip(name, "runs an image that the cloud does not tell."));
  const { value, faults } = await orFaults(together([survey.image(imageId), survey.flavor(flavorId)]));
  const causes = faults.map(({ path, message }) => `${path}: ${message}`).join(" ");
  if (!value) return servers.map(({ name }) => skip(name, `cannot be adopted. ${causes}`));
  const [image, flavor] = value;
  const taints = taintsConfig(servers, (await survey.contents()).nodes);
  const config = { image: image.id, flavor: flavor.name, size: servers.length, ...taints, nova: novaOf(servers) };
  return [{ kind: "adopt", pool, config, imageName: image.name }];
}

export async function findNovaAdoptions(survey: Survey, cluster: Cluster): Promise<Adoption[]> {
  const [view, driver, { nodes, journals }] = await Promise.all([
    survey.view(cluster),
    survey.novaDriver(cluster),
    survey.contents(),
  ]);
  const findings = await Promise.all(
    nodes.map(async (node) => {
      const { serverId = "", name } = node;
      const server = view.serverIds.has(serverId) ? await driver.adopter.candidate(serverId) : undefined;
      if (!server) return skip(name, "is not in this project.");
      const role = isControlPlane(node) ? "is of the control plane, whose pool needs controlPlane too." : undefined;
      const reason = obstacleTo(server, { nodes, view }) ?? role;
      return reason === undefined ? server : skip(name, reason);
    }),
  );
  const free = findings.filter((finding) => "id" in finding);
  const taken = new Set([...journals.keys(), ...view.groups.values().flatMap(({ madeFor = "" }) => [madeFor])]);
  const proposals = [...Map.groupBy(free, kindOf).values()].map(async ([first, ...rest]) =>
    first ? propose(survey, [first, ...rest], freeName("workers", taken)) : [],
  );
  return [...(await Promise.all(proposals)).flat(), ...findings.filter((finding) => "kind" in finding)];
}
