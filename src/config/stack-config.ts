/** Reads the stack's config into pools. Pure: the faults of all pools are known before any is declared. */
import { parseJson } from "../lib/bytes.ts";
import type { ConfigFault } from "../lib/errors.ts";
import { inMiB, MAX_FILE_BYTES, MAX_NESTING, MAX_POOLS } from "../lib/limits.ts";
import { describeUnknownKey } from "./schema/objects.ts";
import { POOL_KEYS, tryParsePool } from "./schema/pool.ts";
import { parseAccess } from "./cluster-access.ts";
import { ACCESS_KEYS, CONFIG_PREFIX, describeConfigFault } from "./keys.ts";

export const STACK_KEYS = [...ACCESS_KEYS, "pools"] as const;

export interface ConfiguredPool {
  readonly name: string;
  readonly dependsOn: readonly string[];
  /** As written, less `dependsOn`. */
  readonly settings: Readonly<Record<string, unknown>>;
}

export interface StackConfig {
  /** Each after those that it depends on. */
  readonly pools: readonly ConfiguredPool[];
  /** A line each. */
  readonly faults: readonly string[];
}

type Table = Record<string, unknown>;

export const isTable = (value: unknown): value is Table =>
  typeof value === "object" && value !== null && !Array.isArray(value);
const isNameList = (value: unknown): value is string[] =>
  Array.isArray(value) && value.every((item) => typeof item === "string");

const namesIn = (value: unknown): string[] => (isNameList(value) ? value.map((name) => name.trim()) : []);
const trimmed = (value: unknown): unknown => (typeof value === "string" ? value.trim() : value);

const isDeeper = (value: unknown, levels: number): boolean =>
  typeof value === "object" &&
  value !== null &&
  (levels === 0 || Object.values(value).some((item) => isDeeper(item, levels - 1)));

/** The pools by their names, less any stray spaces, or what is wrong with them as a whole. */
function parseTable(json: string | undefined): Table | string {
  if (Buffer.byteLength(json ?? "") > MAX_FILE_BYTES)
    return `is larger than ${inMiB(MAX_FILE_BYTES)}. Split the stack.`;
  const value = parseJson(json ?? "");
  if (!isTable(value)) {
    // Read as "no pools", a lost or mistyped key would delete them all.
    const advice = "Give a map from each pool's name to its image, flavor and size, or {} for no pools.";
    return `${json === undefined ? "is missing" : "is not a map"}. ${advice}`;
  }
  if (isDeeper(value, MAX_NESTING)) return `is nested more than ${MAX_NESTING} levels deep. Flatten it.`;
  const entries = Object.entries(value).map(([name, entry]) => [name.trim(), entry] as const);
  if (entries.length > MAX_POOLS) return `has more than ${MAX_POOLS} pools. Split the stack.`;
  const twin = entries.find(([name], at) => entries.findIndex(([other]) => other === name) !== at);
  return twin ? `has the pool ${twin[0]} twice, but for spaces. Keep one.` : Object.fromEntries(entries);
}

function misplacedKeyFault(key: string, prefix: string): ConfigFault {
  return ACCESS_KEYS.some((known) => known === key)
    ? { path: "", message: `${key} is set for the whole stack. Move it to ${prefix}${key}.` }
    : { path: key, message: describeUnknownKey(key, [...POOL_KEYS, "dependsOn"]) };
}

const isWorkers = (entry: unknown): boolean => !isTable(entry) || entry.controlPlane === undefined;

/** Workers wait for the control plane, whether or not they say so. */
function leadersOf(entry: Table, all: Table): string[] {
  const named = namesIn(entry.dependsOn);
  if (!isWorkers(entry)) return named.filter((name) => !isWorkers(all[name]));
  return [...new Set([...named, ...Object.keys(all).filter((name) => !isWorkers(all[name]))])];
}

/** Faults that only show beside the stack's other pools. */
function relationFaults(name: string, { dependsOn = [], adopt, renamedFrom }: Table, all: Table): ConfigFault[] {
  const faults: ConfigFault[] = [];
  const others = Object.keys(all).filter((other) => other !== name);
  if (!isNameList(dependsOn)) faults.push({ path: "dependsOn", message: "must be a list of pool names." });
  for (const missing of namesIn(dependsOn).filter((other) => !Object.hasOwn(all, other))) {
    const advice = others.length > 0 ? `The other pools are ${others.join(", ")}.` : "Remove it.";
    faults.push({ path: "dependsOn", message: `names "${missing}", which is no pool of this stack. ${advice}` });
  }
  const worker = namesIn(dependsOn).find((other) => others.includes(other) && isWorkers(all[other]));
  if (worker !== undefined && !isWorkers(all[name])) {
    faults.push({ path: "dependsOn", message: `names ${worker}, but workers wait for the control plane. Remove it.` });
  }
  const rival = others.find(
    (other) => adopt !== undefined && isTable(all[other]) && trimmed(all[other].adopt) === trimmed(adopt),
  );
  if (rival) faults.push({ path: "adopt", message: `names the same group as pool ${rival}. Remove one of the two.` });
  const former = others.find((other) => other === trimmed(renamedFrom));
  if (former) {
    faults.push({
      path: "renamedFrom",
      message: `names pool ${former}, which is still declared. Remove one or the other.`,
    });
  }
  return faults;
}

function readPool(name: string, all: Table, prefix: string): { pool: ConfiguredPool; faults: readonly ConfigFault[] } {
  const entry = all[name];
  if (!isTable(entry)) return { pool: { name, dependsOn: [], settings: {} }, faults: tryParsePool(name, entry).faults };
  const settings = Object.fromEntries(Object.entries(entry).filter(([key]) => POOL_KEYS.includes(key)));
  const misplaced = Object.keys(entry).filter((key) => key !== "dependsOn" && !POOL_KEYS.includes(key));
  return {
    pool: { name, settings, dependsOn: leadersOf(entry, all) },
    faults: [
      ...misplaced.map((key) => misplacedKeyFault(key, prefix)),
      ...tryParsePool(name, settings).faults,
      ...relationFaults(name, entry, all),
    ],
  };
}

function inDependencyOrder(pools: readonly ConfiguredPool[], prefix: string): StackConfig {
  const ordered = new Set<ConfiguredPool>();
  const faults: string[] = [];
  const visit = (pool: ConfiguredPool, trail: readonly string[]): void => {
    if (ordered.has(pool)) return;
    if (trail.includes(pool.name)) {
      const cycle = [...trail.slice(trail.indexOf(pool.name)), pool.name].join(" -> ");
      faults.push(`${prefix}pools.${pool.name}.dependsOn: forms a cycle: ${cycle}. Remove one of its links.`);
      return;
    }
    for (const leader of pools.filter(({ name }) => pool.dependsOn.includes(name)))
      visit(leader, [...trail, pool.name]);
    ordered.add(pool);
  };
  for (const pool of pools) visit(pool, []);
  return { pools: [...ordered], faults };
}

/** `values` holds the keys of our namespace, without it, as Pulumi gives them: structures as JSON. */
export function readStackConfig(values: Readonly<Record<string, string>>, prefix = CONFIG_PREFIX): StackConfig {
  const atTop = (key: string, message: string): string => `${prefix}${key}: ${message}`;
  const faults = [
    ...Object.keys(values)
      .filter((key) => !STACK_KEYS.some((known) => known === key))
      .map((key) => atTop(key, describeUnknownKey(key, STACK_KEYS))),
    ...parseAccess(values).faults.map(({ path, message }) => atTop(path, message)),
  ];
  const table = parseTable(values.pools);
  if (typeof table === "string") return { pools: [], faults: [...faults, atTop("pools", table)] };
  const read = Object.keys(table).map((name) => readPool(name, table, prefix));
  const poolFaults = read.flatMap(({ pool, faults }) =>
    faults.map((fault) => describeConfigFault(pool.name, fault, prefix)),
  );
  const order = inDependencyOrder(
    read.map(({ pool }) => pool),
    prefix,
  );
  return { pools: order.pools, faults: [...faults, ...poolFaults, ...order.faults] };
}
