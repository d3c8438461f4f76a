/**
 * Reads servers that others created, sets their ownership metadata once a pool has adopted them, and finds the ports
 * and volumes that they leave behind.
 */
import type { AdoptedServers, PortsAndVolumes, NovaPoolScope } from "./stored-settings.ts";
import type { Server } from "../../clients/openstack/nova-server.ts";
import { forEachConcurrently, type NovaClients } from "./clients.ts";
import { ownershipOf, metadataFor } from "./server-metadata.ts";

/** A server of any owner, with the image on its root disk. */
export interface AdoptionCandidate extends Server {
  readonly onVolume: boolean;
  /** The id, the size in GiB and the type of the server's boot volume, if Cinder reports them. */
  readonly volumeId: string | undefined;
  readonly volumeSize: number | undefined;
  readonly volumeType: string | undefined;
}

export class Adopter {
  readonly #clients: NovaClients;
  readonly #clusterIdentity: NovaPoolScope;

  constructor(clients: NovaClients, clusterIdentity: NovaPoolScope) {
    this.#clients = clients;
    this.#clusterIdentity = clusterIdentity;
  }

  async candidate(id: string): Promise<AdoptionCandidate | undefined> {
    const { nova, cinder } = this.#clients;
    const server = await nova.server(id);
    if (!server) return undefined;
    const onVolume = server.imageId === undefined;
    const volume = onVolume ? await cinder.bootVolume(server) : undefined;
    const imageId = server.imageId ?? (await cinder.bootImage(server));
    return {
      ...server,
      imageId,
      onVolume,
      volumeId: volume?.id,
      volumeSize: volume?.size,
      volumeType: volume?.volume_type ?? undefined,
    };
  }

  /** Only boot volumes are listed, because any other volume may belong to a pod. */
  async portsAndVolumesOf(servers: readonly AdoptionCandidate[]): Promise<PortsAndVolumes> {
    const ids = new Set(servers.map(({ id }) => id));
    return {
      ports: (await this.#clients.neutron.ports()).flatMap(({ id, device_id }) => (ids.has(device_id) ? id : [])),
      volumes: servers.flatMap(({ volumeId }) => volumeId ?? []),
    };
  }

  /** The metadata identifies the servers without the journal, and to other clusters. This call can be repeated. */
  async ensureOwnershipMetadata(pool: string, { group, serverIds }: AdoptedServers): Promise<void> {
    const { nova } = this.#clients;
    const metadata = metadataFor({ cluster: this.#clusterIdentity.cluster, pool, group });
    // Nova refuses to change a locked server, which is known from the journal until a later run can.
    const untagged = (await nova.servers()).filter(
      (server) => serverIds.includes(server.id) && !ownershipOf(server) && !server.locked,
    );
    await forEachConcurrently(untagged, ({ id }) => nova.addMetadata(id, metadata));
  }

  /** Returns the ports and volumes that still exist and that nothing uses. */
  async leftoversOf({ ports, volumes }: PortsAndVolumes): Promise<PortsAndVolumes> {
    const { neutron, cinder } = this.#clients;
    const [all, unattached] = await Promise.all([
      neutron.ports(),
      Promise.all(volumes.map((id) => cinder.isUnattached(id))),
    ]);
    return {
      ports: all.flatMap(({ id, device_id }) => (device_id === "" && ports.includes(id) ? id : [])),
      volumes: volumes.filter((_, index) => unattached[index]),
    };
  }

  async deletePortsAndVolumes({ ports, volumes }: PortsAndVolumes): Promise<void> {
    const { neutron, cinder } = this.#clients;
    await forEachConcurrently(ports, (id) => neutron.deletePort(id));
    await forEachConcurrently(volumes, (id) => cinder.deleteVolume(id));
  }
}
