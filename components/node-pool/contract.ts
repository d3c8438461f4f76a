/** A NodePool passes these inputs to its provider. Pulumi stores them, so none may change its meaning. */
import { clusterPrefix, CONFIG_PREFIX, describeFieldError } from "../../src/config/keys.ts";
import type { PartialPoolConfig } from "../../src/service/index.ts";
import type { FieldError } from "../../src/lib/errors.ts";

/** Where a pool is declared. Pulumi tells a dynamic provider none of this. */
export interface PoolOrigin {
  readonly urn: string;
  /** `organization/project/stack`. */
  readonly stack: string;
  readonly declaredIn: "config" | "code";
  /** The key in the config's `clusters` under which the pool is declared, if it has that map. */
  readonly cluster?: string | undefined;
}

/** Pulumi leaves keys that start with two underscores out of its detailed diffs. */
export interface RolloutInputs {
  readonly name: string;
  readonly access: Readonly<Record<string, unknown>>;
  /** The pool's arguments as the user wrote them. */
  readonly pool: Readonly<Record<string, unknown>>;
  /** Added by `check`, which resolves the cluster's name once. */
  readonly clusterId?: string | undefined;
  /** Added by `check`, which resolves the image's name once for each text. */
  readonly targetImageId?: string | undefined;
  readonly __origin: PoolOrigin;
  /** Pools that depend on this one. */
  readonly __followers?: readonly PartialPoolConfig[];
  /**
   * The stack's other pools. They are validated early, because Pulumi checks each pool only when its turn comes, by
   * which time the first may be rolling out.
   */
  readonly __siblings?: readonly PartialPoolConfig[];
  /** The peers in a preview. `check` removes them, so they reach no policy, update plan or state. */
  readonly __preview?: readonly PeerPool[] | undefined;
  /** The peers in an update. `check` removes these too. */
  readonly __peers?: readonly PeerPool[] | undefined;
  readonly __provider: string;
}

/** `__origin` is that of the pool's rollout. Only the cloud is asked, so `access` lacks the workload cluster's kubeconfig. */
export interface FinalizerInputs extends Pick<RolloutInputs, "name" | "access" | "__origin" | "__provider"> {
  /** The name of the pool's driver. If a state has none, the default driver logs in and OpenStack's drivers are asked. */
  readonly driver?: string | undefined;
}

/** A pool of the same cluster, with which this one is planned. */
export interface PeerPool {
  readonly name: string;
  /** The pool's arguments as the user wrote them, or undefined if they contain outputs. */
  readonly pool?: unknown;
  readonly dependsOn: readonly string[];
  /**
   * Whether the peer depends on a resource other than a pool, which may not be up to date when this pool is checked.
   */
  readonly awaitsResource?: boolean;
}

/** Formats a field error as one line that starts with the argument or config key to edit. */
export function describePoolFieldError(
  pool: string,
  { declaredIn, cluster }: Pick<PoolOrigin, "declaredIn" | "cluster">,
  { path, message }: FieldError,
): string {
  if (declaredIn === "code") return `NodePool "${pool}"${path && `, argument ${path}`}: ${message}`;
  return describeFieldError(pool, { path, message }, clusterPrefix(CONFIG_PREFIX, cluster));
}
