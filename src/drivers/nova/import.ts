/** Proposes Nova pools for the servers of a cluster that Magnum does not know. It writes nothing. */
import type { Adopter } from "./adopter.ts";
import { isControlPlane } from "../../engine/model/well-known.ts";
import { describeImage, reservePoolName, taintsConfig } from "../import-helpers.ts";
import { notAdoptableReason } from "./adoption-checks.ts";
import type { ImportProposal, ImportRequest } from "../plugin.ts";
import type { Catalog } from "../../engine/ports.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { NovaClients } from "./clients.ts";
import type { ServerSettings, ServerSettingsReader } from "./server-settings.ts";
import { securityGroupsOf, type SimilarServers, successorConfigOf } from "./successor-config.ts";

interface ImportReaders {
  readonly adopter: Adopter;
  readonly clients: NovaClients;
  readonly settings: ServerSettingsReader;
}

/** Servers with the same key can form one pool. */
function groupingKeyOf({ server, serverGroup, ports, volumeType }: ServerSettings): string {
  const { imageId, flavorId, keyPair, onVolume, volumeSize, configDrive } = server;
  const portKeys = ports.map((port) =>
    [port.network.id, port.portSecurity, port.vnicType, ...securityGroupsOf(port)].join(),
  );
  return JSON.stringify([
    imageId,
    flavorId,
    keyPair,
    onVolume,
    volumeSize,
    volumeType,
    configDrive,
    serverGroup?.id,
    portKeys.sort(),
  ]);
}

const skip = (server: string, reason: string): ImportProposal => ({ kind: "skip", server, reason });

async function propose(
  { catalog, clients }: { readonly catalog: Catalog; readonly clients: NovaClients },
  nodes: readonly Node[],
  similar: SimilarServers,
  pool: string,
): Promise<ImportProposal[]> {
  const servers = similar.map(({ server }) => server);
  const { imageId, flavorId = "" } = similar[0].server;
  if (imageId === undefined)
    return servers.map(({ name }) => skip(name, "runs an image that the cloud does not tell."));
  const [imageName, flavor] = await Promise.all([describeImage(catalog, imageId), clients.nova.flavorName(flavorId)]);
  const nova = { ...successorConfigOf(similar), adopt: { servers: servers.map(({ id }) => id) } };
  const config = { image: imageId, flavor, size: servers.length, ...taintsConfig(servers, nodes), nova };
  return [{ kind: "adopt", pool, config, imageName }];
}

export async function proposeNovaImports(
  catalog: Catalog,
  { adopter, clients, settings }: ImportReaders,
  { nodes, journals, view }: ImportRequest,
): Promise<ImportProposal[]> {
  const findings = await Promise.all(
    nodes.map(async (node) => {
      const { serverId = "", name } = node;
      const server = view.serverIds.has(serverId) ? await adopter.candidate(serverId) : undefined;
      if (!server) return skip(name, "is not in this project.");
      const role = isControlPlane(node) ? "is of the control plane, whose pool needs controlPlane too." : undefined;
      const reason = notAdoptableReason(server, { nodes, view }) ?? role;
      return reason === undefined ? settings.read(server) : skip(name, reason);
    }),
  );
  const adoptable = findings.filter((finding) => "ports" in finding);
  const taken = new Set([...journals.keys(), ...view.groups.values().flatMap(({ madeFor = "" }) => [madeFor])]);
  const proposals = [...Map.groupBy(adoptable, groupingKeyOf).values()].map(async ([first, ...rest]) =>
    first ? propose({ catalog, clients }, nodes, [first, ...rest], reservePoolName("workers", taken)) : [],
  );
  return [...(await Promise.all(proposals)).flat(), ...findings.filter((finding) => "kind" in finding)];
}
