/** Reads a config into its clusters. With `clusters` it has many, which share the pools and the keys at its top. */
import { sortByDependencies } from "../lib/dependency-order.ts";
import { MAX_CLUSTERS } from "../lib/limits.ts";
import { isMapping } from "../lib/mapping.ts";
import { linkUpstreams, type PoolReference, type UpstreamLinks } from "./fleet-promotion.ts";
import { ACCESS_KEYS, CONFIG_PREFIX, clusterPrefix } from "./keys.ts";
import { describeUnknownKey } from "./schema/objects.ts";
import { type ConfiguredPool, parseNamedMap, POOL_MAP, readStackConfig, trimmed } from "./stack-config.ts";

type Values = Readonly<Record<string, string>>;
type Mapping = Readonly<Record<string, unknown>>;

export interface ConfiguredCluster {
  /** Its key in `clusters`. The only cluster of a config without that key has none. */
  readonly name: string | undefined;
  /** Its keys, in the form of a config that has no other cluster. */
  readonly values: Values;
  /** Messages write this before each of those keys. */
  readonly prefix: string;
  readonly pools: readonly ConfiguredPool[];
  /** By pool, the pools of other clusters in this config that it is promoted from. */
  readonly upstreams: ReadonlyMap<string, readonly PoolReference[]>;
  /** The top-level key `cluster` names this one, so it was the config's only cluster before there were `clusters`. */
  readonly wasOnlyCluster: boolean;
}

export interface FleetConfig {
  /** Each after those that it is promoted from. */
  readonly clusters: readonly ConfiguredCluster[];
  /** Each error is one line. */
  readonly errors: readonly string[];
}

const CLUSTER_KEYS: readonly string[] = [...ACCESS_KEYS, "pools"];
const CLUSTER_MAP = {
  noun: "cluster",
  limit: MAX_CLUSTERS,
  advice: "Give a map from each cluster's name to its keys.",
};
/** The name becomes part of Pulumi's resource names, before a slash. */
const CLUSTER_NAME = /^\w[\w.-]{0,62}$/;

/** Maps are merged key by key. Any other value of a cluster, a list too, takes the place of the shared one. */
function merged(shared: unknown, own: unknown): unknown {
  if (!isMapping(shared) || !isMapping(own)) return own === undefined ? shared : own;
  const at = (table: Mapping, key: string): unknown => (Object.hasOwn(table, key) ? table[key] : undefined);
  return Object.fromEntries(
    Object.keys({ ...shared, ...own }).map((key) => [key, merged(at(shared, key), at(own, key))]),
  );
}

function entryErrors(name: string, entry: unknown, prefix: string): string[] {
  const path = `${prefix}clusters.${name}`;
  if (!CLUSTER_NAME.test(name))
    return [`${path}: a name has at most 63 letters, digits, ".", "_" and "-". Give the cluster's own as "cluster".`];
  if (!isMapping(entry)) return [`${path}: must be a map of keys to values. Write {} if it needs none.`];
  return Object.entries(entry).flatMap(([key, value]) => {
    if (!CLUSTER_KEYS.includes(key)) return `${path}.${key}: ${describeUnknownKey(key, CLUSTER_KEYS)}`;
    if (key === "pools") return isMapping(value) ? [] : `${path}.pools: is not a map. ${POOL_MAP.advice}`;
    return typeof value === "object" ? `${path}.${key}: must be text.` : [];
  });
}

const valuesOf = (settings: Mapping): Values =>
  Object.fromEntries(
    Object.entries(settings).flatMap(([key, value]) =>
      value === undefined ? [] : [[key, typeof value === "string" ? value : JSON.stringify(value)]],
    ),
  );

/** Two entries with the same keys would give one cluster's pools two owners. */
function duplicateErrors(clusters: ReadonlyMap<string, Mapping>, prefix: string): string[] {
  const alike = Map.groupBy(clusters, ([, { kubeconfig, context }]) => JSON.stringify([kubeconfig, context]));
  // The agent's pools need no kubeconfig.
  const usesKubeconfig = ([, { pools }]: [string, Mapping]): boolean =>
    isMapping(pools) && Object.values(pools).some((pool) => isMapping(pool) && pool.agent === undefined);
  return [...alike.values()].flatMap((entries) => {
    const [first, ...others] = entries.filter(usesKubeconfig).map(([name]) => name);
    const message = `has the same kubeconfig and context as cluster ${first ?? ""}. Give each cluster its own.`;
    return others.map((name) => `${prefix}clusters.${name}: ${message}`);
  });
}

/** An error that every cluster has stems from the keys that they share, and is reported there once. */
function withSharedErrorsOnce(
  byCluster: readonly { prefix: string; errors: readonly string[] }[],
  top: string,
): string[] {
  const isShared = (error: string): boolean =>
    byCluster.length > 1 && byCluster.every(({ errors }) => errors.includes(error));
  return [
    ...new Set(
      byCluster.flatMap(({ prefix, errors }) => errors.map((error) => (isShared(error) ? top : prefix) + error)),
    ),
  ];
}

function readClusters(links: ReadonlyMap<string, UpstreamLinks>, former: unknown, top: string): FleetConfig {
  const read = [...links].map(([name, { settings, upstreams, errors: linkErrors }]) => {
    const values = valuesOf(settings);
    const { pools, errors } = readStackConfig(values, "");
    const dependsOn = [...upstreams.values()].flat().map(({ cluster }) => cluster);
    const wasOnlyCluster = former !== undefined && trimmed(values.cluster) === former;
    const prefix = clusterPrefix(top, name);
    return {
      name,
      values,
      prefix,
      pools,
      upstreams,
      wasOnlyCluster,
      dependsOn,
      errors: linkErrors.length > 0 ? linkErrors : errors,
    };
  });
  const { sorted, cycles } = sortByDependencies(read);
  const errors = [
    ...withSharedErrorsOnce(read, top),
    // One mistake closes many cycles, of which the longest names the most clusters.
    ...cycles
      .toSorted((a, b) => b.length - a.length)
      .slice(0, 1)
      .map(
        (cycle) =>
          `${top}clusters.${cycle[0]}: promoteFrom forms a cycle: ${cycle.join(" -> ")}. ` +
          "Give the pools of the first wave promoteFrom: [].",
      ),
  ];
  if (former !== undefined && read.filter(({ wasOnlyCluster }) => wasOnlyCluster).length !== 1)
    errors.push(`${top}cluster: must be the cluster of exactly one entry of ${top}clusters. List it there.`);
  return { clusters: sorted, errors };
}

/** `values` holds the keys of our namespace, without it, as Pulumi gives them: structures as JSON. */
export function readFleetConfig(values: Values, prefix = CONFIG_PREFIX): FleetConfig {
  if (values.clusters === undefined) {
    const { pools, errors } = readStackConfig(values, prefix);
    return {
      clusters: [{ name: undefined, values, prefix, pools, upstreams: new Map(), wasOnlyCluster: true }],
      errors,
    };
  }
  const { clusters: text, pools: poolsText, cluster: former, ...shared } = values;
  const refused = (errors: string[]): FleetConfig => ({ clusters: [], errors });
  const entries = parseNamedMap(text, CLUSTER_MAP);
  if (typeof entries === "string") return refused([`${prefix}clusters: ${entries}`]);
  const pools = poolsText === undefined ? undefined : parseNamedMap(poolsText, POOL_MAP);
  if (typeof pools === "string") return refused([`${prefix}pools: ${pools}`]);
  // Read as it stands, this would delete every pool while the config still lists it.
  if (Object.keys(entries).length === 0 && Object.keys(pools ?? {}).length > 0)
    return refused([
      `${prefix}clusters: is empty, so no cluster has the pools. List one, or empty ${prefix}pools too.`,
    ]);
  const malformed = Object.entries(entries).flatMap(([name, entry]) => entryErrors(name, entry, prefix));
  if (malformed.length > 0) return refused(malformed);
  const clusters = new Map(
    Object.entries(entries).map(([name, entry]) => [
      name,
      merged({ ...shared, cluster: name, pools }, entry) as Mapping,
    ]),
  );
  const fleet = readClusters(linkUpstreams(clusters), trimmed(former), prefix);
  return { ...fleet, errors: [...duplicateErrors(clusters, prefix), ...fleet.errors] };
}
