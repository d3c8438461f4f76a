/** Turns a resource's inputs, parts of which a preview may not know yet, into a request. */
import { parseAccess } from "../../src/config/cluster-access.ts";
import type { PoolRequest } from "../../src/service/index.ts";
import { ConfigError } from "../../src/lib/errors.ts";
import { findPaths } from "../../src/lib/mapping.ts";
import { tryParsePool } from "../../src/config/schema/pool.ts";
import type { RolloutInputs } from "../node-pool/contract.ts";

/** Pulumi sends this in place of a value of any type that is not known yet. */
export const UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

export type ParsedPoolInputs = Pick<PoolRequest, "access" | "spec" | "settings" | "clusterId" | "imageId">;

export const unknownPaths = (value: unknown): string[] => findPaths(value, UNKNOWN);

/** Throws a ConfigError with every field error in the known inputs. Returns undefined while any input is unknown. */
export function parsePoolInputs(inputs: RolloutInputs): ParsedPoolInputs | undefined {
  const unknown = [...unknownPaths(inputs.access), ...unknownPaths(inputs.pool)];
  const { access, fieldErrors: accessErrors } = parseAccess(inputs.access);
  const { spec, fieldErrors: poolErrors } = tryParsePool(inputs.name, inputs.pool);
  const errors = [...accessErrors, ...poolErrors].filter(({ path }) => !unknown.includes(path));
  if (errors.length > 0) throw new ConfigError(errors);
  return spec && unknown.length === 0
    ? { access, spec, settings: inputs.pool, clusterId: inputs.clusterId, imageId: inputs.targetImageId }
    : undefined;
}
