/** Works out what Nova pools take besides their servers, and reads those quotas. */
import type { ComputeQuota } from "../../clients/openstack/nova-limits.ts";
import type { Server } from "../../clients/openstack/nova-server.ts";
import type { ServerGroupRecord } from "../../clients/openstack/nova.ts";
import type { CloudView, QuotaAmounts, QuotaUsage } from "../../engine/model/cloud.ts";
import { ExpiringValue } from "../../lib/expiring-value.ts";
import { ifReadable } from "../../lib/errors.ts";
import {
  isBuilt,
  PORTS,
  QUOTA_LIFETIME_MS,
  quotaOf,
  QuotaReader,
  serversKeyOf,
  volumeAmounts,
} from "../openstack/quota.ts";
import type { NovaClients } from "./clients.ts";
import type { NovaPool } from "./pool.ts";
import type { PoolPorts } from "./ports.ts";
import type { NovaSpec } from "./schema.ts";
import { novaTemplateHash } from "./template.ts";
import { templateFieldsOf } from "../openstack/template.ts";

type Clients = Pick<NovaClients, "nova" | "cinder" | "neutron">;

export interface NovaQuotaReading extends Pick<CloudView, "quota" | "quotaUsageOf"> {
  /** Returns what each of a group's servers gives back, judging by the first that is built. */
  usageOfServers(servers: readonly Server[]): Promise<QuotaUsage | undefined>;
}

const membersQuotaName = ({ id, name }: ServerGroupRecord, all: readonly ServerGroupRecord[]): string =>
  `members of server group ${all.filter((other) => other.name === name).length > 1 ? id : name}`;

const membershipAmounts = (
  all: readonly ServerGroupRecord[],
  isIn: (group: ServerGroupRecord) => boolean,
): QuotaAmounts => Object.fromEntries(all.filter(isIn).map((group) => [membersQuotaName(group, all), 1]));

export class NovaQuotaReader {
  readonly #clients: Clients;
  readonly #ports: PoolPorts;
  readonly #quotas: QuotaReader;
  readonly #serverGroups = new ExpiringValue<ServerGroupRecord[]>(QUOTA_LIFETIME_MS);
  readonly #unusedPorts = new ExpiringValue<number>(QUOTA_LIFETIME_MS);

  constructor(clients: Clients, ports: PoolPorts) {
    this.#clients = clients;
    this.#ports = ports;
    this.#quotas = new QuotaReader(clients);
  }

  /** Reads only the quotas that the pools' configs use. */
  async read(compute: ComputeQuota, pools: readonly NovaPool[], servers: readonly Server[]): Promise<NovaQuotaReading> {
    const key = serversKeyOf(servers);
    const specs = pools.flatMap((pool) => pool.specs.flatMap(({ nova }) => (nova ? { pool: pool.name, nova } : [])));
    const hasVolumes = specs.some(({ nova }) => nova.bootVolume);
    const readGroups = async (): Promise<ServerGroupRecord[]> =>
      (await ifReadable(this.#clients.nova.serverGroups())) ?? [];
    const [ports, volumes, groups] = await Promise.all([
      specs.length > 0 ? this.#freePorts(key, pools, servers) : Infinity,
      hasVolumes ? this.#quotas.volumes(key) : {},
      specs.some(({ nova }) => nova.serverGroup) ? this.#serverGroups.get(key, readGroups) : [],
    ]);
    const members = groups.map(
      (group) =>
        [membersQuotaName(group, groups), Math.max(0, compute.serverGroupMembers - group.members.length)] as const,
    );
    const usages = await Promise.all(
      specs.map(async ({ pool, nova }) => ({
        pool,
        hash: novaTemplateHash(nova),
        usage: await this.#usageOfSpec(nova, groups),
      })),
    );
    return {
      quota: quotaOf(compute, { [PORTS]: ports, ...volumes, ...Object.fromEntries(members) }),
      quotaUsageOf: ({ pool, template }) => {
        const own = usages.filter((each) => each.pool === pool);
        return (own.find(({ hash }) => hash === templateFieldsOf(template).machine) ?? own[0])?.usage;
      },
      usageOfServers: async (own) => {
        const server = own.find(isBuilt);
        if (!server) return undefined;
        const volume = hasVolumes ? await this.#quotas.bootVolumeOf(server) : undefined;
        // The engine then takes the old servers to be like the new ones.
        if (hasVolumes && !volume) return undefined;
        const membership = membershipAmounts(groups, (group) => group.members.includes(server.id));
        return {
          perServer: { [PORTS]: server.networks.length, ...(!volume?.isKept && volumeAmounts(volume)), ...membership },
        };
      },
    };
  }

  /** The ports that a killed run has left count as free, because they are deleted before new ones are created. */
  async #freePorts(key: string, pools: readonly NovaPool[], servers: readonly Server[]): Promise<number> {
    const free = (await this.#quotas.network(key))[PORTS] ?? Infinity;
    const creating = pools.filter(({ specs: [spec] }) => Object.keys(spec?.nova?.ports ?? {}).length > 0);
    if (free === Infinity || creating.length === 0) return free;
    const countUnused = async (): Promise<number> =>
      (await ifReadable(Promise.all(creating.map((pool) => this.#ports.unused(pool, servers)))))?.flat().length ?? 0;
    return free + (await this.#unusedPorts.get(`${key} ${free}`, countUnused));
  }

  async #usageOfSpec(
    { networks, bootVolume, serverGroup }: NovaSpec,
    groups: readonly ServerGroupRecord[],
  ): Promise<QuotaUsage> {
    const volume = bootVolume && { size: bootVolume.size, type: await this.#quotas.typeName(bootVolume.type) };
    const membership = membershipAmounts(groups, ({ id, name }) => serverGroup === id || serverGroup === name);
    return { perServer: { [PORTS]: networks.length, ...volumeAmounts(volume), ...membership } };
  }
}
