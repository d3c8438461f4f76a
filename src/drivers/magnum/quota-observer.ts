import type { ComputeQuota } from "../../clients/openstack/nova-limits.ts";
import type { Server } from "../../clients/openstack/nova-server.ts";
import type { Group, GroupSettings, Quota, QuotaUsage } from "../../engine/model/cloud.ts";
import { isBuilt, quotaOf, QuotaReader, serversKeyOf, type VolumeSpec } from "../openstack/quota.ts";
import type { MagnumClients } from "./clients.ts";
import { quotaUsageOf, type UsageContext, volumeLabelsOf } from "./quota-usage.ts";

type ClusterContext = Omit<UsageContext, "defaultBootVolume">;

/** Reads the project's quotas, and learns from a cluster's servers how much of them a node group takes. */
export class QuotaObserver {
  readonly #quotas: QuotaReader;
  #defaultBootVolume: VolumeSpec | undefined;

  constructor(clients: MagnumClients) {
    this.#quotas = new QuotaReader(clients);
  }

  /** The default boot volume is known only after `observe`. */
  usageContextOf(cluster: ClusterContext): UsageContext {
    return { ...cluster, defaultBootVolume: this.#defaultBootVolume };
  }

  async observe(
    cluster: ClusterContext,
    compute: ComputeQuota,
    groups: readonly Group[],
    servers: ReadonlyMap<string, Server>,
  ): Promise<{ quota: Quota; usageOf: (settings: GroupSettings) => QuotaUsage }> {
    const key = serversKeyOf(servers.values());
    const unlabelled = groups
      .filter(({ settings }) => volumeLabelsOf(cluster.backend, settings.labels).boot_volume_size === undefined)
      .flatMap(({ members }) => members.find(isBuilt) ?? []);
    const sample = servers.get(unlabelled.at(-1)?.id ?? "");
    const [network, volumes, bootVolume] = await Promise.all([
      this.#quotas.network(key),
      this.#quotas.volumes(key),
      sample && this.#quotas.bootVolumeOf(sample),
    ]);
    if (!this.#defaultBootVolume?.size) this.#defaultBootVolume = bootVolume ?? this.#defaultBootVolume;
    const context = this.usageContextOf(cluster);
    // A group that is larger than the limit shows that the limit does not hold for it.
    const isExceeded = groups.some(({ members }) => members.filter(isBuilt).length > compute.serverGroupMembers);
    const maxMembers = isExceeded ? Infinity : compute.serverGroupMembers;
    return {
      quota: quotaOf(compute, { ...network, ...volumes }),
      usageOf: (settings) => quotaUsageOf(context, settings, maxMembers),
    };
  }
}
