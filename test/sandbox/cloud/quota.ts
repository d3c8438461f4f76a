import type { Flavor } from "../servers.ts";
import { ACCOUNTS } from "./accounts.ts";
import { totalGiB, type VolumeRequest } from "./volumes.ts";

export interface Usage {
  readonly instances: number;
  readonly cores: number;
  readonly ramMiB: number;
}

/** Limits for the whole project, masters included. One that is left out is unlimited. */
export interface Quota extends Partial<Usage> {
  readonly serverGroups?: number;
  readonly serverGroupMembers?: number;
  readonly ports?: number;
  readonly volumes?: number;
  readonly volumeGiB?: number;
  /** Cinder's further limits for each volume type, by the type's name. */
  readonly volumeTypes?: Readonly<Record<string, Pick<Quota, "volumes" | "volumeGiB">>>;
  /**
   * Nova takes its limits from Keystone. It shows one that is left out as 0, and then enforces only that of `instances`:
   * https://github.com/openstack/nova/blob/master/nova/limit/utils.py
   */
  readonly unifiedLimits?: boolean;
}

/** A limit of Nova's as `/limits` shows it. */
export const shownLimit = ({ unifiedLimits }: Quota, limit: number | undefined): number =>
  limit ?? (unifiedLimits ? 0 : -1);

/** Nova's configured defaults, or else the limits that are registered in Keystone, which here are the project's. */
export function defaultQuotaSet(quota: Quota): object {
  if (!quota.unifiedLimits)
    return { instances: 10, cores: 20, ram: 51_200, server_groups: 10, server_group_members: 10 };
  const { instances = 0, cores = 0, ramMiB = 0, serverGroups = 0, serverGroupMembers = 0 } = quota;
  return { instances, cores, ram: ramMiB, server_groups: serverGroups, server_group_members: serverGroupMembers };
}

/** Nova's reason to refuse so many more servers, if it has one. */
export function overQuota(quota: Quota, usage: Usage, flavor: Flavor, count = 1): string | undefined {
  const demands = [
    { name: "cores", resource: "class:VCPU", limit: quota.cores, used: usage.cores, asked: count * flavor.vcpus },
    {
      name: "instances",
      resource: "servers",
      limit: quota.instances ?? (quota.unifiedLimits ? 0 : undefined),
      used: usage.instances,
      asked: count,
    },
    { name: "ram", resource: "class:MEMORY_MB", limit: quota.ramMiB, used: usage.ramMiB, asked: count * flavor.ramMiB },
  ];
  const over = demands.filter(({ limit = Infinity, used, asked }) => used + asked > limit);
  if (over.length === 0) return undefined;
  if (quota.unifiedLimits) {
    const reasons = over.map(
      ({ resource, limit = 0, used, asked }) =>
        `Resource ${resource} is over limit of ${limit} due to current usage ${used} and delta ${asked}`,
    );
    return `Project ${ACCOUNTS.member.projectId} is over a limit for [${reasons.join(", ")}]`;
  }
  const all = (key: keyof (typeof demands)[number]): string => over.map((demand) => demand[key]).join(", ");
  return `Quota exceeded for ${all("name")}: Requested ${all("asked")}, but already used ${all("used")} of ${all("limit")} ${all("name")}`;
}

/** Cinder's reason to refuse the wanted volumes, if it has one. */
export function overVolumeQuota(
  quota: Quota,
  held: readonly VolumeRequest[],
  wanted: readonly VolumeRequest[],
): string | undefined {
  const scopes = [["", quota] as const, ...Object.entries(quota.volumeTypes ?? {})];
  for (const [type, { volumes = Infinity, volumeGiB = Infinity }] of scopes) {
    const counts = (volume: VolumeRequest): boolean => type === "" || volume.type === type;
    const [used, asked, suffix] = [held.filter(counts), wanted.filter(counts), type && `_${type}`];
    if (asked.length === 0) continue;
    if (totalGiB(used) + totalGiB(asked) > volumeGiB) {
      return (
        `VolumeSizeExceedsAvailableQuota: Requested volume or snapshot exceeds allowed gigabytes${suffix} quota. ` +
        `Requested ${totalGiB(asked)}G, quota is ${volumeGiB}G and ${totalGiB(used)}G has been consumed.`
      );
    }
    if (used.length + asked.length > volumes) {
      return `VolumeLimitExceeded: Maximum number of volumes allowed (${volumes}) exceeded for quota 'volumes${suffix}'.`;
    }
  }
  return undefined;
}
