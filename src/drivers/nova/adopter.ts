/** Reads servers that others have made, marks them once a pool has them, and finds what they leave behind. */
import type { Adopted, Belongings, Home } from "../../engine/model/nova-pool.ts";
import type { Server } from "../../clients/openstack/nova-server.ts";
import { forAll, type NovaClients } from "./clients.ts";
import { marksOf, metadataFor } from "./server-metadata.ts";

/** A server of any owner, with the image on its root disk. */
export interface Candidate extends Server {
  readonly onVolume: boolean;
  /** Of its boot volume, if Cinder tells. The size is in GiB. */
  readonly volumeId: string | undefined;
  readonly volumeSize: number | undefined;
}

export class Adopter {
  readonly #clients: NovaClients;
  readonly #home: Home;

  constructor(clients: NovaClients, home: Home) {
    this.#clients = clients;
    this.#home = home;
  }

  async candidate(id: string): Promise<Candidate | undefined> {
    const { nova, cinder } = this.#clients;
    const server = await nova.server(id);
    if (!server) return undefined;
    const onVolume = server.imageId === undefined;
    const volume = onVolume ? await cinder.bootVolume(server) : undefined;
    const imageId = server.imageId ?? (await cinder.bootImage(server));
    return { ...server, imageId, onVolume, volumeId: volume?.id, volumeSize: volume?.size };
  }

  /** Never any other volume than the boot volume: those may be pods'. */
  async belongingsOf(servers: readonly Candidate[]): Promise<Belongings> {
    const ids = new Set(servers.map(({ id }) => id));
    return {
      ports: (await this.#clients.neutron.ports()).flatMap(({ id, device_id }) => (ids.has(device_id) ? id : [])),
      volumes: servers.flatMap(({ volumeId }) => volumeId ?? []),
    };
  }

  /** So that they are known without the journal, and to other clusters. Repeatable. */
  async mark(pool: string, { group, serverIds }: Adopted): Promise<void> {
    const { nova } = this.#clients;
    const metadata = metadataFor({ cluster: this.#home.cluster, pool, group });
    const due = (await nova.servers()).filter((server) => serverIds.includes(server.id) && !marksOf(server));
    await forAll(due, ({ id }) => nova.addMetadata(id, metadata));
  }

  /** Those that still exist, and that nothing uses. */
  async leftoversOf({ ports, volumes }: Belongings): Promise<Belongings> {
    const { neutron, cinder } = this.#clients;
    const [all, loose] = await Promise.all([neutron.ports(), Promise.all(volumes.map((id) => cinder.isLoose(id)))]);
    return {
      ports: all.flatMap(({ id, device_id }) => (device_id === "" && ports.includes(id) ? id : [])),
      volumes: volumes.filter((_, index) => loose[index]),
    };
  }

  async discard({ ports, volumes }: Belongings): Promise<void> {
    const { neutron, cinder } = this.#clients;
    await forAll(ports, (id) => neutron.deletePort(id));
    await forAll(volumes, (id) => cinder.deleteVolume(id));
  }
}
