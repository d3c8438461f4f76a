/** What the program and the provider agree on. It is stored in Pulumi's state, so none of it may change meaning. */
import type { PoolSketch } from "../connect/request.ts";
import type { ConfigFault } from "../rollout/errors.ts";

export const ROLLOUT_TYPE = "pulumi-nodejs:dynamic/node-rollout:Rollout";

export const ACCESS_KEYS = ["cluster", "cloud", "region", "kubeconfig", "context"] as const;
export const CONFIG_NAMESPACE = "node-rollout";

/** Where a pool is declared. Pulumi tells a dynamic provider none of this. */
export interface Origin {
  readonly urn: string;
  /** `organization/project/stack`. */
  readonly stack: string;
  readonly declaredIn: "config" | "code";
}

/** Pulumi leaves keys that start with two underscores out of its detailed diffs. */
export interface RolloutInputs {
  readonly name: string;
  readonly access: Readonly<Record<string, unknown>>;
  /** As the user wrote it. */
  readonly pool: Readonly<Record<string, unknown>>;
  /** Added by `check`, which resolves the cluster's name once. */
  readonly clusterId?: string | undefined;
  /** Added by `check`, which resolves the image's name once for each text. */
  readonly targetImageId?: string | undefined;
  readonly __origin: Origin;
  /** Pools that depend on this one. */
  readonly __followers?: readonly PoolSketch[];
  /** The stack's other pools. Pulumi checks each only as its turn comes, when the first may already be rolling. */
  readonly __siblings?: readonly PoolSketch[];
  readonly __provider: string;
}

/** A fault as one line that starts with the place to edit. */
export function describeFault(pool: string, declaredIn: Origin["declaredIn"], { path, message }: ConfigFault): string {
  if (declaredIn === "code") return `NodePool "${pool}"${path && `, argument ${path}`}: ${message}`;
  const standsBesidePools = ACCESS_KEYS.some((key) => key === path);
  const place = standsBesidePools ? path : `pools.${pool}${path && `.${path}`}`;
  return `${CONFIG_NAMESPACE}:${place}: ${message}`;
}
