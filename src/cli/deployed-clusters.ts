/** Adds what a stack's state knows: who owns its pools, and the clusters that its config does not name. */
import type { ConfiguredCluster } from "../config/fleet-config.ts";
import { resourceNameOf } from "../config/fleet-promotion.ts";
import { InputError } from "../config/input-error.ts";
import { CONFIG_PREFIX } from "../config/keys.ts";
import { stackOwnership } from "../config/pool-ownership.ts";
import type { PulumiStack } from "../config/pulumi-stack.ts";
import { type DeployedPool, deployedPoolsOf } from "../config/stack-state.ts";
import type { ClusterAccess } from "../service/index.ts";
import {
  agentRouteOf,
  type ConfigSource,
  type DeclaredPool,
  type DeclaredPools,
  type ParsedPool,
} from "./cluster-source.ts";

export interface StackState {
  readonly scope: string;
  readonly deployed: readonly DeployedPool[];
}

export async function readStackState(stack: PulumiStack): Promise<StackState> {
  const [scope, resources] = await Promise.all([stack.fullName(), stack.resources()]);
  return { scope, deployed: deployedPoolsOf(resources) };
}

const isDeployedIn = ({ name, wasOnlyCluster }: ConfiguredCluster, { origin }: DeployedPool): boolean =>
  origin.declaredIn === "config" && (origin.cluster === undefined ? wasOnlyCluster : origin.cluster === name);

export function declaredInStack(
  { scope, deployed: all }: StackState,
  cluster: ConfiguredCluster,
  access: ClusterAccess,
  pools: readonly ParsedPool[],
): DeclaredPools {
  const declare = (pool: ParsedPool): DeclaredPool => {
    const deployed = all.find((other) => other.name === pool.name && isDeployedIn(cluster, other));
    const resourceName = resourceNameOf(cluster.name, pool.name);
    const ownership = stackOwnership(scope, { resourceName, deployed }, access, pool.spec);
    return { ...pool, ownership, previous: deployed?.applied };
  };
  return { scope, pools: pools.map(declare) };
}

const placeOf = ({ cluster, cloud, region }: ClusterAccess): string => JSON.stringify([cluster, cloud, region]);

function sourcesOf(scope: string, deployed: readonly DeployedPool[]): ConfigSource[] {
  // A kubeconfig that is left out would fall back to the environment's.
  if (deployed.some(({ hasAllAccessKeys }) => !hasAllAccessKeys)) {
    const message =
      "The stack's secrets say how to reach its clusters, and cannot be read. Check its passphrase or key.";
    throw new InputError(message, "LocalEnvironmentError");
  }
  const clusters = [...Map.groupBy(deployed, ({ access }) => placeOf(access)).values()];
  return clusters.flatMap((pools) =>
    pools.slice(0, 1).map(({ origin, access }): ConfigSource => {
      const { cluster, cloud, region } = access;
      const hasNamesake = clusters.some((others) => others !== pools && others[0]?.access.cluster === cluster);
      return {
        name: origin.cluster ?? (hasNamesake ? [cloud, region, cluster].filter(Boolean).join("/") : cluster),
        isInFleet: clusters.length > 1,
        prefix: CONFIG_PREFIX,
        access,
        isStack: true,
        hasConfig: false,
        viaAgent: agentRouteOf(pools.map(({ applied }) => applied ?? {})),
        pools: () => [],
        declaration: () => Promise.resolve({ scope, pools: [] }),
      };
    }),
  );
}

/** Returns the clusters of a program that declares its pools in code. */
export function clustersInCode({ scope, deployed }: StackState): ConfigSource[] {
  const refuse = (): never => {
    throw new InputError(
      'This stack declares its pools in code, where only "pulumi preview" and "pulumi up" see them.',
    );
  };
  const inCode = deployed.filter(({ origin }) => origin.declaredIn === "code");
  return sourcesOf(scope, inCode).map((source) => ({ ...source, pools: refuse, declaration: refuse }));
}

/** Returns the clusters that have left the config. They declare no pools, so a plan shows theirs as removed. */
export function droppedClusters({ scope, deployed }: StackState, sources: readonly ConfigSource[]): ConfigSource[] {
  const isDropped = ({ origin, access }: DeployedPool): boolean =>
    origin.declaredIn === "config" &&
    (origin.cluster !== undefined || sources.some(({ isInFleet }) => isInFleet)) &&
    !sources.some((source) => source.name === origin.cluster || placeOf(source.access) === placeOf(access));
  return sourcesOf(scope, deployed.filter(isDropped)).map((source) => ({ ...source, isInFleet: true }));
}
