import type { PoolSpec } from "../../config/schema/pool.ts";
import type { PoolOwner } from "../../engine/journal.ts";
import type { ClusterAccess, ProcessEnvironment } from "../requests.ts";

export interface PlanRequest extends ProcessEnvironment {
  readonly access: ClusterAccess;
  readonly specs: readonly PoolSpec[];
  /** Maps each pool to the pools that it waits for. */
  readonly dependsOn?: Readonly<Record<string, readonly string[]>> | undefined;
  /** The owners' scope, such as a stack's `organization/project/stack`. Its pools that `specs` lacks would be removed. */
  readonly scope?: string | undefined;
  /** The run removes no pool of the scope, as `node-rollout apply` does not. */
  readonly keepsUndeclared?: boolean | undefined;
  /** Maps each pool to the owner that a run would act for, where that is known. */
  readonly owners?: ReadonlyMap<string, PoolOwner> | undefined;
  /** The pools last deployed. Those that `specs` lacks would be removed. */
  readonly deployed?: readonly string[] | undefined;
  /** Pools that are declared, and have an input that is not known yet. */
  readonly unknown?: readonly string[] | undefined;
  /** The uuid that `access.cluster` once resolved to. */
  readonly clusterId?: string | undefined;
  readonly signal?: AbortSignal | undefined;
}
