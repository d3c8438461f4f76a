/** Helpers for parsed JSON and YAML, whose shape is not known yet. */

export const isMapping = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Returns each path at which `wanted` stands in the value, such as `hooks.preDrain[0].url`. */
export function findPaths(value: unknown, wanted: string, path = ""): string[] {
  if (value === wanted) return [path];
  if (Array.isArray(value)) return value.flatMap((item, index) => findPaths(item, wanted, `${path}[${index}]`));
  if (!isMapping(value)) return [];
  return Object.entries(value).flatMap(([key, item]) => findPaths(item, wanted, path ? `${path}.${key}` : key));
}
