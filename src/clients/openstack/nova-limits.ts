/** Reads the free quota out of Nova's limits. */
import { z } from "zod";
import type { Quota } from "../../engine/model/cloud.ts";

/** `Infinity` means no limit. */
export interface ComputeQuota extends Quota {
  readonly serverGroups: number;
  /** This is the limit for each server group, and not what is free. */
  readonly serverGroupMembers: number;
}

export const limitsReply = z
  .object({
    limits: z.object({
      absolute: z.object({
        maxTotalInstances: z.number(),
        maxTotalCores: z.number(),
        maxTotalRAMSize: z.number(),
        maxServerGroups: z.number().default(-1),
        maxServerGroupMembers: z.number().default(-1),
        totalInstancesUsed: z.number(),
        totalCoresUsed: z.number(),
        totalRAMUsed: z.number(),
        totalServerGroupsUsed: z.number().default(0),
      }),
    }),
  })
  .transform(({ limits: { absolute } }) => ({
    instances: { limit: absolute.maxTotalInstances, used: absolute.totalInstancesUsed },
    cores: { limit: absolute.maxTotalCores, used: absolute.totalCoresUsed },
    ram: { limit: absolute.maxTotalRAMSize, used: absolute.totalRAMUsed },
    server_groups: { limit: absolute.maxServerGroups, used: absolute.totalServerGroupsUsed },
    server_group_members: { limit: absolute.maxServerGroupMembers, used: 0 },
  }));
type Limits = z.infer<typeof limitsReply>;

export const defaultLimitsReply = z
  .object({ quota_set: z.record(z.string(), z.unknown()) })
  .transform(({ quota_set }) => quota_set);
export type DefaultLimits = z.infer<typeof defaultLimitsReply>;

export const NO_COMPUTE_LIMITS: ComputeQuota = {
  instances: Infinity,
  vcpus: Infinity,
  ramMiB: Infinity,
  serverGroups: Infinity,
  serverGroupMembers: Infinity,
};

export const remainingQuota = (limit: number, used: number): number =>
  limit < 0 ? Infinity : Math.max(0, limit - used);

/**
 * With unified limits, Nova shows a limit that is not registered as 0, and by default enforces that only for servers.
 * Its default is then 0 too, which tells it from a limit that was set to 0 for this project. If the defaults cannot be
 * read, the sign is usage above the limit. See should_enforce in
 * https://opendev.org/openstack/nova/src/branch/master/nova/limit/utils.py
 */
function isUnregistered(limits: Limits, defaults: DefaultLimits | undefined, resource: keyof Limits): boolean {
  const { limit, used } = limits[resource];
  if (limit !== 0 || (defaults?.[resource] ?? 0) !== 0) return false;
  if (resource === "instances") return used > 0 && defaults !== undefined;
  return used > 0 || defaults !== undefined || resource === "server_group_members";
}

export function computeQuotaOf(limits: Limits, defaults: DefaultLimits | undefined): ComputeQuota {
  const free = (resource: keyof Limits): number =>
    isUnregistered(limits, defaults, resource)
      ? Infinity
      : remainingQuota(limits[resource].limit, limits[resource].used);
  return {
    instances: free("instances"),
    vcpus: free("cores"),
    ramMiB: free("ram"),
    serverGroups: free("server_groups"),
    serverGroupMembers: free("server_group_members"),
  };
}
