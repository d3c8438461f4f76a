/** Where things stand in a stack's config, or in a spec file of the same shape. */
import type { FieldError } from "../lib/errors.ts";

export const ACCESS_KEYS = ["cluster", "cloud", "region", "kubeconfig", "context"] as const;
export const CONFIG_PREFIX = "node-rollout:";

/** A pool's fault as one line that starts with the key to edit. */
export function describeFieldError(pool: string, { path, message }: FieldError, prefix = CONFIG_PREFIX): string {
  const isTopLevelKey = ACCESS_KEYS.some((key) => key === path);
  const keyPath = isTopLevelKey ? path : `pools.${pool}${path && `.${path}`}`;
  return `${prefix}${keyPath}: ${message}`;
}
