/** Where things stand in a stack's config, or in a spec file of the same shape. */
import type { ConfigFault } from "../lib/errors.ts";

export const ACCESS_KEYS = ["cluster", "cloud", "region", "kubeconfig", "context"] as const;
export const CONFIG_PREFIX = "node-rollout:";

/** A pool's fault as one line that starts with the key to edit. */
export function describeConfigFault(pool: string, { path, message }: ConfigFault, prefix = CONFIG_PREFIX): string {
  const standsBesidePools = ACCESS_KEYS.some((key) => key === path);
  const place = standsBesidePools ? path : `pools.${pool}${path && `.${path}`}`;
  return `${prefix}${place}: ${message}`;
}
