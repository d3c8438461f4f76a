/** Parses a pool, whether it comes from stack config or from `NodePool` arguments. */
import type { z } from "zod";
import { type DriverKeys, drivers } from "../../drivers/index.ts";
import { ConfigError, type FieldError } from "../../lib/errors.ts";
import { agentFieldErrors } from "./agent.ts";
import { type BasePoolConfig, basePoolShape, type BasePoolSpec, type ParsedBasePool } from "./base-pool.ts";
import { crossFieldErrors } from "./cross-field-rules.ts";
import { section, toFieldErrors } from "./objects.ts";
import * as value from "./values.ts";

/** This is a pool as the user writes it. */
export type PoolConfig = BasePoolConfig & z.input<z.ZodObject<DriverKeys>>;

type DriverSettings = z.output<z.ZodObject<DriverKeys>>;

/** This is a pool with its defaults filled in, and with the keys of every driver. */
export type PoolSpec = BasePoolSpec & DriverSettings;

/** Every pool may name the keys of every driver, so that a key of the wrong one gets a better error than "unknown". */
export const poolShape = { ...basePoolShape, ...drivers.poolKeys };

export const POOL_KEYS = Object.keys(poolShape);

const schemas = new Map(drivers.all.map((driver) => [driver, section({ ...poolShape, ...driver.config.baseKeys })]));

function parseWithDriver(config: unknown): z.ZodSafeParseResult<ParsedBasePool & DriverSettings> {
  const schema = schemas.get(drivers.ofConfig(config));
  // The registry builds the shape at run time, so the compiler cannot see that it has the keys of DriverKeys.
  return (schema as unknown as z.ZodType<ParsedBasePool & DriverSettings>).safeParse(config);
}

function conflictsIn(config: unknown, pool: ParsedBasePool | undefined): FieldError[] {
  const common = crossFieldErrors(config, pool);
  if (!pool) return common;
  return [...common, ...drivers.configErrors(pool), ...agentFieldErrors(pool, drivers.secretPaths)];
}

export function poolNameErrors(name: string): FieldError[] {
  const { error } = value.poolName.safeParse(name);
  return (error ? toFieldErrors(error) : []).map(({ path, message }) => ({
    path,
    message: `the pool's name ${message}`,
  }));
}

/** The spec, or else every field error. An error in the name, or in the pool as a whole, has an empty path. */
export function tryParsePool(name: string, config: unknown): { spec?: PoolSpec; fieldErrors: readonly FieldError[] } {
  const parsedName = value.poolName.safeParse(name);
  const parsed = parseWithDriver(config);
  const conflicts = conflictsIn(config, parsed.data);
  if (parsedName.success && parsed.success && conflicts.length === 0) {
    const spec = { ...parsed.data, name: parsedName.data, size: parsed.data.size ?? parsed.data.minSize ?? 0 };
    return { spec, fieldErrors: [] };
  }
  const fieldErrors = [...poolNameErrors(name), ...(parsed.error ? toFieldErrors(parsed.error) : []), ...conflicts];
  return { fieldErrors };
}

/** Throws a ConfigError with every field error. */
export function parsePool(name: string, config: unknown): PoolSpec {
  const { spec, fieldErrors } = tryParsePool(name, config);
  if (spec) return spec;
  throw new ConfigError(fieldErrors);
}
