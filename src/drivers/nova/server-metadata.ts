/** The metadata and the names by which a pool's servers are known. Both are stored formats. */
import { randomInt } from "node:crypto";
import type { Server } from "../../clients/openstack/nova-server.ts";

export const OWNERSHIP_KEYS = {
  cluster: "node-rollout:cluster",
  pool: "node-rollout:pool",
  group: "node-rollout:group",
} as const;

/** Nova may not show a server's zone until it has a host. */
export const ZONE_KEY = "node-rollout:zone";

export type ServerOwnership = Readonly<Record<keyof typeof OWNERSHIP_KEYS, string>>;

export const metadataFor = ({ cluster, pool, group }: ServerOwnership): Record<string, string> => ({
  [OWNERSHIP_KEYS.cluster]: cluster,
  [OWNERSHIP_KEYS.pool]: pool,
  [OWNERSHIP_KEYS.group]: group,
});

export function ownershipOf({ metadata }: Pick<Server, "metadata">): ServerOwnership | undefined {
  const { [OWNERSHIP_KEYS.cluster]: cluster, [OWNERSHIP_KEYS.pool]: pool, [OWNERSHIP_KEYS.group]: group } = metadata;
  return cluster && pool && group ? { cluster, pool, group } : undefined;
}

/** With the longest group name and a suffix, a host name stays within 63 characters. */
const LONGEST_STEM = 20;
const SUFFIX_LENGTH = 6;

/** Random, so that no server takes over the Node of an earlier one, and a lost create can be looked for. */
export function newServerName(cluster: string, group: string): string {
  const stem = cluster
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .slice(0, LONGEST_STEM)
    .replace(/^-|-$/g, "");
  const suffix = randomInt(36 ** SUFFIX_LENGTH)
    .toString(36)
    .padStart(SUFFIX_LENGTH, "0");
  return [stem, group, suffix].filter(Boolean).join("-");
}

export const hostOf = (name: string): string => name.toLowerCase().replace(/\..*/, "");

export const isNamedFor = (group: string, name: string): boolean =>
  `-${hostOf(name).slice(0, -SUFFIX_LENGTH)}`.endsWith(`-${group}-`);
