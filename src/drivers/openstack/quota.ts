/** Names the quotas of Nova, Neutron and Cinder for the engine, and reads what is free of them. */
import type { Cinder } from "../../clients/openstack/cinder.ts";
import type { Neutron } from "../../clients/openstack/neutron.ts";
import type { ComputeQuota } from "../../clients/openstack/nova-limits.ts";
import type { Server } from "../../clients/openstack/nova-server.ts";
import type { Quota, QuotaAmounts } from "../../engine/model/cloud.ts";
import { AsyncCache } from "../../lib/async-cache.ts";
import type { Clock } from "../../lib/clock.ts";
import { ExpiringValue } from "../../lib/expiring-value.ts";
import { monotonicClock } from "../../lib/system-clock.ts";
import { ifReadable } from "../../lib/errors.ts";

export const PORTS = "ports";
export const FLOATING_IPS = "floating IPs";
export const SERVER_GROUPS = "server groups";

/** Cinder deletes a volume some time after its server, so a reading also expires while no server changes. */
export const QUOTA_LIFETIME_MS = 3000;

/** After a read has failed, the service is left alone for this many times as long as that read took. */
const PAUSE_FACTOR = 10;

export interface VolumeSpec {
  /** In GiB. */
  readonly size: number;
  readonly type?: string | undefined;
}

function volumeQuotaName(resource: string, type: string | undefined): string {
  const name = resource === "volumes" ? "volumes" : "GiB of volumes";
  return type === undefined ? name : `${name} of type ${type}`;
}

/** A volume counts against the project's quotas, and against those of its type, which must be given by name. */
export function volumeAmounts(volume: VolumeSpec | undefined): QuotaAmounts {
  if (!volume?.size) return {};
  return Object.fromEntries(
    [undefined, volume.type].flatMap((type) => [
      [volumeQuotaName("volumes", type), 1],
      [volumeQuotaName("gigabytes", type), volume.size],
    ]),
  );
}

export function quotaOf({ instances, vcpus, ramMiB, serverGroups }: ComputeQuota, others: QuotaAmounts): Quota {
  const limited = Object.entries({ [SERVER_GROUPS]: serverGroups, ...others }).filter(([, free]) => free < Infinity);
  return { instances, vcpus, ramMiB, others: Object.fromEntries(limited) };
}

/** This changes when a server may have taken or given back a port or a volume. */
export const serversKeyOf = (servers: Iterable<Server>): string =>
  Array.from(servers, ({ id, status }) => `${id} ${status}`).join();

/** A quota that cannot be read is left out. The cloud still enforces it, by failing the server that exceeds it. */
export class QuotaReader {
  readonly #clients: { readonly cinder: Cinder; readonly neutron: Neutron };
  readonly #network = new ExpiringValue<QuotaAmounts>(QUOTA_LIFETIME_MS);
  readonly #volumes = new ExpiringValue<QuotaAmounts>(QUOTA_LIFETIME_MS);
  readonly #typeNames = new AsyncCache<string | undefined>();
  readonly #bootVolumes = new AsyncCache<(VolumeSpec & { readonly isKept: boolean }) | undefined>();
  readonly #pausedUntil = new Map<object, number>();
  readonly #clock: Clock;

  constructor(clients: { readonly cinder: Cinder; readonly neutron: Neutron }, clock: Clock = monotonicClock) {
    this.#clients = clients;
    this.#clock = clock;
  }

  network(serversKey: string): Promise<QuotaAmounts> {
    return this.#network.get(serversKey, async () => {
      const { ports = Infinity, floatingIps = Infinity } = (await this.#readQuota(this.#clients.neutron)) ?? {};
      return { [PORTS]: ports, [FLOATING_IPS]: floatingIps };
    });
  }

  volumes(serversKey: string): Promise<QuotaAmounts> {
    return this.#volumes.get(serversKey, async () => {
      const named = [...((await this.#readQuota(this.#clients.cinder)) ?? [])].flatMap(([key, free]) => {
        const [, resource, type] = /^(volumes|gigabytes)(?:_(.+))?$/s.exec(key) ?? [];
        return resource === undefined ? [] : [[volumeQuotaName(resource, type), free] as const];
      });
      return Object.fromEntries(named);
    });
  }

  /** Returns the name of the volume type with this id or name, or of the default type. */
  typeName(reference: string | undefined): Promise<string | undefined> {
    const { cinder } = this.#clients;
    return this.#typeNames.get(reference ?? "", async () => {
      if (reference === undefined) return ifReadable(cinder.defaultVolumeType());
      return (await ifReadable(cinder.volumeTypes()))?.find(({ id }) => id === reference)?.name ?? reference;
    });
  }

  /**
   * The server must have finished building. The size is 0 if it boots from its flavor's disk, and the result is
   * undefined if its volume cannot be read. `isKept` says that the volume outlives the server.
   */
  bootVolumeOf(server: Server): Promise<(VolumeSpec & { readonly isKept: boolean }) | undefined> {
    const read = this.#bootVolumes.get(server.id, async () => {
      if (server.imageId !== undefined) return { size: 0, isKept: false };
      const volume = await this.#clients.cinder.bootVolume(server);
      if (volume?.size === undefined) return undefined;
      const isKept = server.keptVolumeIds.some((id) => id === volume.id);
      return { size: volume.size, type: volume.volume_type ?? undefined, isKept };
    });
    return ifReadable(read);
  }

  /** A service behind a firewall takes most of a minute to fail, and would hold up every poll of the cloud. */
  async #readQuota<T>(service: { quota(): Promise<T> }): Promise<T | undefined> {
    const startedAt = this.#clock.now();
    if (startedAt < (this.#pausedUntil.get(service) ?? -Infinity)) return undefined;
    const quota = await ifReadable(service.quota());
    const endedAt = this.#clock.now();
    if (quota === undefined) this.#pausedUntil.set(service, endedAt + PAUSE_FACTOR * (endedAt - startedAt));
    return quota;
  }
}

export const isBuilt = ({ status }: Pick<Server, "status">): boolean => status === "running" || status === "off";
