/** The metadata and the names by which a pool's servers are known. Both are stored formats. */
import { randomInt } from "node:crypto";
import type { Server } from "../../clients/openstack/nova-server.ts";

export const OWNERSHIP_KEYS = {
  cluster: "node-rollout:cluster",
  pool: "node-rollout:pool",
  group: "node-rollout:group",
} as const;

/** The requested zone is stored in the metadata, because Nova may not report a zone until the server has a host. */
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

/** This limit keeps a host name within 63 characters, even with the longest group name and the suffix. */
const LONGEST_STEM = 20;
const SUFFIX_LENGTH = 6;

/**
 * The name has a random suffix, so that no server takes over the Node of an earlier one, and so that the server can be
 * found by name if the reply to its creation is lost.
 */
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
