/** What the program and the provider agree on. It is stored in Pulumi's state, so none of it may change meaning. */
import { describeFieldError } from "../../src/config/keys.ts";
import type { PartialPoolConfig } from "../../src/service/requests.ts";
import type { FieldError } from "../../src/lib/errors.ts";

/** Where a pool is declared. Pulumi tells a dynamic provider none of this. */
export interface PoolOrigin {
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
  readonly __origin: PoolOrigin;
  /** Pools that depend on this one. */
  readonly __followers?: readonly PartialPoolConfig[];
  /** The stack's other pools. Pulumi checks each only as its turn comes, when the first may already be rolling. */
  readonly __siblings?: readonly PartialPoolConfig[];
  /** Only in a preview. `check` takes it out, so it reaches no policy, update plan or state. */
  readonly __preview?: readonly PeerPool[] | undefined;
  /** The same in an update. */
  readonly __peers?: readonly PeerPool[] | undefined;
  readonly __provider: string;
}

/** `__origin` is that of the pool's rollout. Only the cloud is asked, so `access` has no kubeconfig. */
export type FinalizerInputs = Pick<RolloutInputs, "name" | "access" | "__origin" | "__provider">;

/** A pool of the same cluster, with which this one is planned. */
export interface PeerPool {
  readonly name: string;
  /** As the user wrote it. Absent if it has outputs in it. */
  readonly pool?: unknown;
  readonly dependsOn: readonly string[];
  /** It depends on a resource that is no pool, and that may not be up to date yet when this pool is checked. */
  readonly awaitsResource?: boolean;
}

/** A fault as one line that starts with the place to edit. */
export function describePoolFieldError(
  pool: string,
  declaredIn: PoolOrigin["declaredIn"],
  { path, message }: FieldError,
): string {
  if (declaredIn === "code") return `NodePool "${pool}"${path && `, argument ${path}`}: ${message}`;
  return describeFieldError(pool, { path, message });
}
