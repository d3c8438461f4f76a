/** Separates the arguments that say how to reach the cluster from those that describe the pool. */
import { secret } from "@pulumi/pulumi";
import { ACCESS_KEYS } from "../../src/config/keys.ts";
import { SECRET_ACCESS_KEYS } from "../../src/config/schema/access.ts";

type AccessKey = (typeof ACCESS_KEYS)[number];

const isAccessKey = (key: string): boolean => ACCESS_KEYS.some((known) => known === key);

/** The arguments that tell one cluster from another. Clusters of two clouds or regions may have one name. */
export type ClusterArgs = Partial<Record<AccessKey, unknown>>;

const PLACE_KEYS = ["cluster", "cloud", "region", "kubeconfig", "context"] as const;

export const mayBeSameCluster = (a: ClusterArgs, b: ClusterArgs): boolean =>
  PLACE_KEYS.every((key) => typeof a[key] !== "string" || typeof b[key] !== "string" || a[key] === b[key]);

/** An output is only known to have the same value as itself. */
export const isSameCluster = (a: ClusterArgs, b: ClusterArgs): boolean =>
  a.cluster === b.cluster && mayBeSameCluster(a, b);

export const hasSameClusterArgs = (a: ClusterArgs, b: ClusterArgs): boolean =>
  PLACE_KEYS.every((key) => a[key] === b[key]);

export function splitAccess<Args extends ClusterArgs>(
  args: Args,
): { access: Record<string, unknown>; pool: Omit<Args, AccessKey> } {
  const valueOf = (key: AccessKey): unknown =>
    args[key] && SECRET_ACCESS_KEYS.includes(key) ? secret(args[key]) : args[key];
  return {
    access: Object.fromEntries(ACCESS_KEYS.map((key) => [key, valueOf(key)])),
    pool: Object.fromEntries(Object.entries(args).filter(([key]) => !isAccessKey(key))) as Omit<Args, AccessKey>,
  };
}
