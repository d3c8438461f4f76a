/** What the commands know of one cluster, whether a config or only a stack's state tells of it. */
import type { PoolOwnership } from "../config/pool-ownership.ts";
import type { PoolSpec } from "../config/schema/pool.ts";
import type { ConfiguredPool } from "../config/stack-config.ts";
import type { ClusterAccess } from "../service/index.ts";

export interface ParsedPool extends ConfiguredPool {
  readonly spec: PoolSpec;
}

export interface DeclaredPool extends ParsedPool {
  readonly ownership: PoolOwnership;
  /** The spec that Pulumi last applied. A spec file has no state that could tell it. */
  readonly previous?: PoolSpec | undefined;
}

export interface DeclaredPools {
  /** The owner's scope, which all of these pools share. */
  readonly scope: string;
  /** Each pool comes after those that it depends on. */
  readonly pools: readonly DeclaredPool[];
}

export interface ConfigSource {
  /** `--cluster` chooses it by this name. It is the key in `clusters`, or else the cluster's own. */
  readonly name: string;
  /** It is an entry of the config's `clusters`. */
  readonly isInFleet: boolean;
  /** Messages write this before each of its keys. */
  readonly prefix: string;
  readonly access: ClusterAccess;
  readonly isStack: boolean;
  /** Without a config, as for pools that are declared in code, nothing can be planned. */
  readonly hasConfig: boolean;
  /** This is set if the agent runs all the pools, in which case there may be no kubeconfig. */
  readonly viaAgent: { readonly isNova: boolean } | undefined;
  /**
   * Throws an InputError with every error in the config. Commands that only watch or control a rollout do not call
   * this, so they work with an invalid config.
   */
  pools(): ParsedPool[];
  /** The same pools, each with its owner. */
  declaration(): Promise<DeclaredPools>;
}

export function agentRouteOf(pools: readonly { agent?: unknown; nova?: unknown }[]): ConfigSource["viaAgent"] {
  const allUseAgent = pools.length > 0 && pools.every(({ agent }) => agent !== undefined);
  return allUseAgent ? { isNova: pools.some(({ nova }) => nova !== undefined) } : undefined;
}
