/** Turns a resource's arguments, parts of which may not be known yet, into a request. */
import { isDeepStrictEqual } from "node:util";
import { parseAccess } from "../config/cluster-access.ts";
import { ACCESS_KEYS } from "../config/keys.ts";
import { POOL_KEYS, poolNameErrors, tryParsePool } from "../config/schema/pool.ts";
import { timeout } from "../config/schema/values.ts";
import { ConfigError, type FieldError, formatFieldError } from "../lib/errors.ts";
import { findPaths, isMapping } from "../lib/mapping.ts";
import type { PoolRequest } from "../service/index.ts";
import { toAttributePath, toConfig } from "./keys.ts";
import { type Attributes, UNKNOWN } from "./protocol.ts";

type Config = Readonly<Record<string, unknown>>;

export interface PoolInputs extends Pick<PoolRequest, "access" | "spec" | "settings"> {
  readonly ownerName: string | undefined;
  /** In milliseconds, by the name of the operation. */
  readonly timeouts: Readonly<Record<string, number>>;
}

export const textOf = (value: unknown): string | undefined =>
  typeof value === "string" && value !== UNKNOWN ? value.trim() : undefined;

const pick = (config: Config, keys: readonly string[]): Config =>
  Object.fromEntries(Object.entries(config).filter(([key]) => keys.includes(key)));

function parse(config: Config): { inputs: PoolInputs | undefined; fieldErrors: FieldError[] } {
  const { access, fieldErrors } = parseAccess(config);
  const settings = pick(config, POOL_KEYS);
  const poolName = textOf(config.name) ?? "unknown";
  const { spec, fieldErrors: poolErrors } = tryParsePool(poolName, settings);
  const nameErrors = poolNameErrors(poolName);
  for (const error of poolErrors)
    fieldErrors.push(nameErrors.some((each) => isDeepStrictEqual(each, error)) ? { ...error, path: "name" } : error);
  const timeouts: Record<string, number> = {};
  for (const [name, written] of Object.entries(isMapping(config.timeouts) ? config.timeouts : {})) {
    if (written === null) continue;
    const { data, error } = timeout.safeParse(written);
    if (error) fieldErrors.push(...error.issues.map(({ message }) => ({ path: `timeouts.${name}`, message })));
    else timeouts[name] = data;
  }
  return { inputs: spec && { access, spec, settings, timeouts, ownerName: textOf(config.owner) }, fieldErrors };
}

/** Throws a ConfigError with every error in the known arguments. Returns undefined while any argument is unknown. */
export function parseInputs(attributes: Attributes): PoolInputs | undefined {
  const converted = toConfig(attributes);
  const config = { ...converted.config, timeouts: attributes.timeouts };
  const unknown = findPaths(config, UNKNOWN);
  const { inputs, fieldErrors } = parse(config);
  // An unknown value may turn out to be null, so an error counts only if it holds with and without such values.
  const without = JSON.stringify(config, (_, value: unknown) => (value === UNKNOWN ? undefined : value));
  const lasting = new Set(parse(JSON.parse(without) as Config).fieldErrors.map(formatFieldError));
  const isKnown = ({ path }: FieldError): boolean => !unknown.some((other) => `${path}.`.startsWith(`${other}.`));
  const errors = [
    ...converted.fieldErrors,
    ...fieldErrors.filter((error) => isKnown(error) && lasting.has(formatFieldError(error))),
  ];
  if (errors.length > 0) throw new ConfigError(errors);
  return unknown.length === 0 ? inputs : undefined;
}

/** Lists the arguments that are not known yet, under Terraform's names. */
export const unknownArguments = (attributes: Attributes): string[] =>
  findPaths({ ...toConfig(attributes).config, timeouts: attributes.timeouts }, UNKNOWN).map(toAttributePath);

export function requireInputs(attributes: Attributes): PoolInputs {
  const inputs = parseInputs(attributes);
  if (!inputs) throw new Error("Terraform asked to act on a pool while some of its arguments are unknown.");
  return inputs;
}

/** Returns the spec that the command reads. */
export const specTextOf = ({ access, spec, settings }: PoolInputs): string =>
  JSON.stringify({ ...pick({ ...access }, ACCESS_KEYS), pools: { [spec.name]: settings } });
