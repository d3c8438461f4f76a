/** Completes the entries of `promoteFrom` that name another cluster of the same config. */
import { transitiveDependencies } from "../lib/dependency-order.ts";
import { isMapping } from "../lib/mapping.ts";
import { trimmed, upstreamsIn } from "./stack-config.ts";

type Mapping = Readonly<Record<string, unknown>>;
type Clusters = ReadonlyMap<string, Mapping>;

export interface PoolReference {
  readonly cluster: string;
  readonly pool: string;
}

export interface UpstreamLinks {
  /** The cluster's keys, with the completed entries. */
  readonly settings: Mapping;
  /** By pool, the pools of the config's other clusters that it is promoted from. */
  readonly upstreams: ReadonlyMap<string, readonly PoolReference[]>;
  /** Each is one line, which starts with a key of the cluster. */
  readonly errors: readonly string[];
}

export const qualifiedName = ({ cluster, pool }: PoolReference): string => `${cluster}/${pool}`;

/** A pool from config goes by this name in Pulumi's resources and outputs. */
export const resourceNameOf = (cluster: string | undefined, pool: string): string =>
  cluster === undefined ? pool : qualifiedName({ cluster, pool });

const poolsOf = (settings: Mapping | undefined): Mapping => (isMapping(settings?.pools) ? settings.pools : {});

const targetOf = ({ cluster, pool }: Mapping, own: PoolReference): PoolReference => ({
  cluster: typeof cluster === "string" || typeof cluster === "number" ? String(cluster).trim() : own.cluster,
  pool: typeof pool === "string" ? pool.trim() : own.pool,
});

function entryError(clusters: Clusters, entry: Mapping, own: PoolReference): string | undefined {
  const { cluster, pool } = targetOf(entry, own);
  if (entry.cluster === undefined || (entry.kubeconfig ?? entry.context) !== undefined) return undefined;
  if (!clusters.has(cluster)) {
    const known = [...clusters.keys()].join(", ");
    return `cluster: names "${cluster}", which is not in clusters. Choose one of ${known}, or give a kubeconfig or a context.`;
  }
  const { kubeconfig, context } = clusters.get(cluster) ?? {};
  if (cluster !== own.cluster && (kubeconfig ?? context) === undefined)
    return `cluster: names ${cluster}, which has no kubeconfig and no context. Give clusters.${cluster} one of them.`;
  const pools = Object.keys(poolsOf(clusters.get(cluster)));
  return pools.some((name) => trimmed(name) === pool)
    ? undefined
    : `pool: cluster ${cluster} has no pool ${pool}. Its pools are: ${pools.join(", ") || "none"}.`;
}

function withAccess(clusters: Clusters, entry: Mapping, own: PoolReference): Mapping {
  const { cluster, pool } = targetOf(entry, own);
  if (entry.cluster === undefined || (entry.kubeconfig ?? entry.context) !== undefined) return entry;
  if (cluster === own.cluster) return { ...entry, cluster: undefined, pool };
  const { kubeconfig, context } = clusters.get(cluster) ?? {};
  return { ...entry, kubeconfig, context };
}

/** Returns the pools of this config that one pool is promoted from, directly or through others. */
function earlierWaves(clusters: Clusters, own: PoolReference): PoolReference[] {
  const known = new Map<string, PoolReference>();
  const directlyBefore = (later: PoolReference): PoolReference[] =>
    upstreamsIn(poolsOf(clusters.get(later.cluster))[later.pool])
      .map((entry) => targetOf(entry, later))
      .filter(({ cluster, pool }) => Object.hasOwn(poolsOf(clusters.get(cluster)), pool))
      .map((found) => {
        // A set tells references apart by identity, so each pool must have only one.
        const reference = known.get(qualifiedName(found)) ?? found;
        known.set(qualifiedName(found), reference);
        return reference;
      });
  return [...transitiveDependencies(directlyBefore(own), directlyBefore)];
}

/** Every earlier wave is added, so that a rollback there stops this pool even if the waves between keep the image. */
function completed(clusters: Clusters, settings: unknown, own: PoolReference): unknown {
  const entries = upstreamsIn(settings);
  if (!isMapping(settings) || entries.length === 0 || entries.length !== [settings.promoteFrom].flat().length)
    return settings;
  const named = entries.map((entry) => qualifiedName(targetOf(entry, own)));
  const indirect = earlierWaves(clusters, own)
    .filter((reference) => !named.includes(qualifiedName(reference)))
    .map((reference) => ({ ...reference, after: "0s" }));
  return { ...settings, promoteFrom: [...entries, ...indirect].map((entry) => withAccess(clusters, entry, own)) };
}

export function linkUpstreams(clusters: Clusters): Map<string, UpstreamLinks> {
  const linksOf = (cluster: string, settings: Mapping): UpstreamLinks => {
    const pools = Object.entries(poolsOf(settings)).map(([pool, entry]) => ({ own: { cluster, pool }, entry }));
    const errors = pools.flatMap(({ own, entry }) =>
      upstreamsIn(entry).flatMap((upstream, index) => {
        const error = entryError(clusters, upstream, own);
        return error === undefined ? [] : `pools.${own.pool}.promoteFrom[${index}].${error}`;
      }),
    );
    const isElsewhere = (other: PoolReference, own: PoolReference): boolean =>
      other.cluster !== cluster || other.pool === own.pool;
    const table = Object.fromEntries(pools.map(({ own, entry }) => [own.pool, completed(clusters, entry, own)]));
    return {
      settings: { ...settings, pools: settings.pools === undefined ? undefined : table },
      upstreams: new Map(
        pools.map(({ own }) => [own.pool, earlierWaves(clusters, own).filter((other) => isElsewhere(other, own))]),
      ),
      errors,
    };
  };
  return new Map([...clusters].map(([name, settings]) => [name, linksOf(name, settings)]));
}
