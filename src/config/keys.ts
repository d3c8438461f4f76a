/** Names the top-level keys of a stack's config, which a spec file has too. */
import type { FieldError } from "../lib/errors.ts";
import { accessShape } from "./schema/access.ts";

export const ACCESS_KEYS = Object.keys(accessShape) as readonly (keyof typeof accessShape)[];
export const CONFIG_PREFIX = "node-rollout:";

/** Returns what stands before the keys of one entry of `clusters`. */
export const clusterPrefix = (prefix: string, cluster: string | undefined): string =>
  cluster === undefined ? prefix : `${prefix}clusters.${cluster}.`;

/** Formats a pool's field error as one line that starts with the key to edit. */
export function describeFieldError(pool: string, { path, message }: FieldError, prefix: string): string {
  const isTopLevelKey = ACCESS_KEYS.some((key) => key === path);
  const keyPath = isTopLevelKey ? path : `pools.${pool}${path && `.${path}`}`;
  return `${prefix}${keyPath}: ${message}`;
}
