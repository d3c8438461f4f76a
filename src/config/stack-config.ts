/** Reads the stack's config into pools. It does no I/O, so the errors of all pools are known before any is declared. */
import { parseJson } from "../lib/bytes.ts";
import type { FieldError } from "../lib/errors.ts";
import { formatMiB, MAX_FILE_BYTES, MAX_NESTING, MAX_POOLS } from "../lib/limits.ts";
import { describeUnknownKey } from "./schema/objects.ts";
import { POOL_KEYS, tryParsePool } from "./schema/pool.ts";
import { parseAccess } from "./cluster-access.ts";
import { ACCESS_KEYS, CONFIG_PREFIX, describeFieldError } from "./keys.ts";
import { sortByDependencies } from "../lib/dependency-order.ts";
import { isMapping } from "../lib/mapping.ts";

export const STACK_KEYS = [...ACCESS_KEYS, "pools", "clusters"] as const;

export interface ConfiguredPool {
  readonly name: string;
  readonly dependsOn: readonly string[];
  /** The settings are as the user wrote them, without `dependsOn`. */
  readonly settings: Readonly<Record<string, unknown>>;
}

export interface StackConfig {
  /** Each after those that it depends on. */
  readonly pools: readonly ConfiguredPool[];
  /** Each error is one line. */
  readonly errors: readonly string[];
}

type ConfigMapping = Record<string, unknown>;

const isNameList = (value: unknown): value is string[] =>
  Array.isArray(value) && value.every((item) => typeof item === "string");

const namesIn = (value: unknown): string[] => (isNameList(value) ? value.map((name) => name.trim()) : []);
export const trimmed = (value: unknown): unknown => (typeof value === "string" ? value.trim() : value);

const isNestedDeeperThan = (value: unknown, levels: number): boolean =>
  typeof value === "object" &&
  value !== null &&
  (levels === 0 || Object.values(value).some((item) => isNestedDeeperThan(item, levels - 1)));

interface MapKind {
  readonly noun: string;
  readonly limit: number;
  readonly advice: string;
}

export const POOL_MAP: MapKind = {
  noun: "pool",
  limit: MAX_POOLS,
  advice: "Give a map from each pool's name to its image, flavor and size, or {} for no pools.",
};

/** Returns the entries by their trimmed names, or a message that says what is wrong with the map as a whole. */
export function parseNamedMap(json: string | undefined, { noun, limit, advice }: MapKind): ConfigMapping | string {
  if (Buffer.byteLength(json ?? "") > MAX_FILE_BYTES)
    return `is larger than ${formatMiB(MAX_FILE_BYTES)}. Split the stack.`;
  const value = parseJson(json ?? "");
  // Read as an empty map, a lost or mistyped key would delete every pool.
  if (!isMapping(value)) return `${json === undefined ? "is missing" : "is not a map"}. ${advice}`;
  if (isNestedDeeperThan(value, MAX_NESTING)) return `is nested more than ${MAX_NESTING} levels deep. Flatten it.`;
  const entries = Object.entries(value).map(([name, entry]) => [name.trim(), entry] as const);
  if (entries.length > limit) return `has more than ${limit} ${noun}s. Split the stack.`;
  const duplicate = entries.find(([name], at) => entries.findIndex(([other]) => other === name) !== at);
  return duplicate ? `has the ${noun} ${duplicate[0]} twice, but for spaces. Keep one.` : Object.fromEntries(entries);
}

function misplacedKeyError(key: string, prefix: string): FieldError {
  return ACCESS_KEYS.some((known) => known === key)
    ? { path: "", message: `${key} is set for the whole stack. Move it to ${prefix}${key}.` }
    : { path: key, message: describeUnknownKey(key, [...POOL_KEYS, "dependsOn"]) };
}

const isWorkerPool = (entry: unknown): boolean => !isMapping(entry) || entry.controlPlane === undefined;

/** Returns the entries of `promoteFrom` as the user wrote them. The schema reports any that is not a map. */
export const upstreamsIn = (entry: unknown): ConfigMapping[] =>
  isMapping(entry) && Array.isArray(entry.promoteFrom) ? entry.promoteFrom.filter(isMapping) : [];

/** Workers wait for the control plane, and a pool for those that it is promoted from, whether or not they say so. */
function dependenciesOf(entry: ConfigMapping, all: ConfigMapping): string[] {
  const promoting = upstreamsIn(entry).flatMap(({ cluster, pool }) => (cluster === undefined ? namesIn([pool]) : []));
  const named = [
    ...namesIn(entry.dependsOn),
    ...promoting.filter((name) => Object.hasOwn(all, name) && all[name] !== entry),
  ];
  if (!isWorkerPool(entry)) return named.filter((name) => !isWorkerPool(all[name]));
  return [...new Set([...named, ...Object.keys(all).filter((name) => !isWorkerPool(all[name]))])];
}

/** Finds the errors that only show beside the stack's other pools. */
function crossPoolErrors(
  name: string,
  { dependsOn = [], adopt, renamedFrom }: ConfigMapping,
  all: ConfigMapping,
): FieldError[] {
  const fieldErrors: FieldError[] = [];
  const others = Object.keys(all).filter((other) => other !== name);
  if (!isNameList(dependsOn)) fieldErrors.push({ path: "dependsOn", message: "must be a list of pool names." });
  for (const missing of namesIn(dependsOn).filter((other) => !Object.hasOwn(all, other))) {
    const advice = others.length > 0 ? `The other pools are ${others.join(", ")}.` : "Remove it.";
    fieldErrors.push({ path: "dependsOn", message: `names "${missing}", which is no pool of this stack. ${advice}` });
  }
  const worker = namesIn(dependsOn).find((other) => others.includes(other) && isWorkerPool(all[other]));
  if (worker !== undefined && !isWorkerPool(all[name])) {
    fieldErrors.push({
      path: "dependsOn",
      message: `names ${worker}, but workers wait for the control plane. Remove it.`,
    });
  }
  const conflictingPool = others.find(
    (other) => adopt !== undefined && isMapping(all[other]) && trimmed(all[other].adopt) === trimmed(adopt),
  );
  if (conflictingPool)
    fieldErrors.push({
      path: "adopt",
      message: `names the same group as pool ${conflictingPool}. Remove one of the two.`,
    });
  const former = others.find((other) => other === trimmed(renamedFrom));
  if (former) {
    fieldErrors.push({
      path: "renamedFrom",
      message: `names pool ${former}, which is still declared. Remove one or the other.`,
    });
  }
  return fieldErrors;
}

function readPool(
  name: string,
  all: ConfigMapping,
  prefix: string,
): { pool: ConfiguredPool; fieldErrors: readonly FieldError[] } {
  const entry = all[name];
  if (!isMapping(entry))
    return { pool: { name, dependsOn: [], settings: {} }, fieldErrors: tryParsePool(name, entry).fieldErrors };
  const settings = Object.fromEntries(Object.entries(entry).filter(([key]) => POOL_KEYS.includes(key)));
  const misplaced = Object.keys(entry).filter((key) => key !== "dependsOn" && !POOL_KEYS.includes(key));
  return {
    pool: { name, settings, dependsOn: dependenciesOf(entry, all) },
    fieldErrors: [
      ...misplaced.map((key) => misplacedKeyError(key, prefix)),
      ...tryParsePool(name, settings).fieldErrors,
      ...crossPoolErrors(name, entry, all),
    ],
  };
}

function inDependencyOrder(pools: readonly ConfiguredPool[], prefix: string): StackConfig {
  const { sorted, cycles } = sortByDependencies(pools);
  const errors = cycles.map(
    (cycle) => `${prefix}pools.${cycle[0]}.dependsOn: forms a cycle: ${cycle.join(" -> ")}. Remove one of its links.`,
  );
  return { pools: sorted, errors };
}

/** `values` holds the keys of our namespace, without it, as Pulumi gives them: structures as JSON. */
export function readStackConfig(values: Readonly<Record<string, string>>, prefix = CONFIG_PREFIX): StackConfig {
  const topLevelError = (key: string, message: string): string => `${prefix}${key}: ${message}`;
  const fieldErrors = [
    ...Object.keys(values)
      .filter((key) => !STACK_KEYS.some((known) => known === key))
      .map((key) => topLevelError(key, describeUnknownKey(key, STACK_KEYS))),
    ...parseAccess(values).fieldErrors.map(({ path, message }) => topLevelError(path, message)),
  ];
  const table = parseNamedMap(values.pools, POOL_MAP);
  if (typeof table === "string") return { pools: [], errors: [...fieldErrors, topLevelError("pools", table)] };
  const read = Object.keys(table).map((name) => readPool(name, table, prefix));
  const poolErrors = read.flatMap(({ pool, fieldErrors }) =>
    fieldErrors.map((fieldError) => describeFieldError(pool.name, fieldError, prefix)),
  );
  const order = inDependencyOrder(
    read.map(({ pool }) => pool),
    prefix,
  );
  return { pools: order.pools, errors: [...fieldErrors, ...poolErrors, ...order.errors] };
}
