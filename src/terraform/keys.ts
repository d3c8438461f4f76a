/** Converts between the keys of the config and Terraform's names. The keys of a user's own maps stay as they are. */
import { describeUnknownKey, formatFieldPath } from "../config/schema/objects.ts";
import type { FieldError } from "../lib/errors.ts";
import { isMapping } from "../lib/mapping.ts";
import type { Attributes } from "./protocol.ts";
import { OBJECT_TYPES } from "./schema.ts";
import { snakeCase } from "./snake-case.ts";

type Path = readonly (string | number)[];
type Shape = readonly string[];
type Visit = (key: string, keys: Readonly<Record<string, Shape>>, path: Path) => [string, Shape] | undefined;

const RESOURCE = ["NodePool"];

/** `visit` gives each key of an object its new name and its shape. A value of the wrong type is left to the parser. */
function convert(value: unknown, [kind, ...inner]: Shape, path: Path, visit: Visit): unknown {
  if (kind === "list")
    return Array.isArray(value) ? value.map((item, index) => convert(item, inner, [...path, index], visit)) : value;
  if (kind === undefined || !isMapping(value)) return value;
  const entries = Object.entries(value).flatMap(([key, item]): [string, unknown][] => {
    const [name, shape] = kind === "map" ? [key, inner] : (visit(key, OBJECT_TYPES[kind] ?? {}, path) ?? []);
    // In Terraform, null is the same as leaving a key out.
    const isSet = name !== undefined && shape !== undefined && item !== null && item !== undefined;
    return isSet ? [[name, convert(item, shape, [...path, name], visit)]] : [];
  });
  return Object.fromEntries(entries);
}

/** Returns the arguments as config, and an error for each key that an object cannot have. */
export function toConfig(attributes: Attributes): { config: Record<string, unknown>; fieldErrors: FieldError[] } {
  const fieldErrors: FieldError[] = [];
  const config = convert(attributes, RESOURCE, [], (key, keys, path) => {
    const known = Object.entries(keys).find(([name]) => snakeCase(name) === key);
    // Terraform itself checks the top level, which also has the read-only attributes.
    if (!known && path.length > 0) {
      const message = describeUnknownKey(key, Object.keys(keys).map(snakeCase));
      fieldErrors.push({ path: formatFieldPath(path), message: `the key "${key}" ${message}` });
    }
    return known;
  });
  return { config: config as Record<string, unknown>, fieldErrors };
}

export const toAttributes = (config: object): Attributes =>
  convert(config, RESOURCE, [], (key, keys) => keys[key] && [snakeCase(key), keys[key]]) as Attributes;

/** Returns the path of a field error in Terraform's names. */
export function toAttributePath(path: string): string {
  let shape: Shape = RESOURCE;
  return path.replace(/[^.[]+|\[\d+\]/g, (step) => {
    const [kind = "", ...inner] = shape;
    const keys = OBJECT_TYPES[kind] ?? {};
    const next = Object.hasOwn(keys, step) ? keys[step] : undefined;
    shape = next ?? inner;
    return next ? snakeCase(step) : step;
  });
}

const KEYS = new Set(Object.values(OBJECT_TYPES).flatMap((keys) => Object.keys(keys)));

/** Kubernetes has fields of these names too, so they count as ours only within a path. */
const SHARED_WITH_KUBERNETES = new Set(["maxSurge", "maxUnavailable", "nodeSelector"]);

/** Rewrites the keys that a message names, so that its remedy works as it is written. */
export const withAttributeNames = (text: string): string =>
  text.replace(/(?<![\w/-])[a-z]\w*(?:\[\d+\]|\.\w+)*(?![\w/-])/g, (words) => {
    const [first = ""] = words.split(/[.[]/);
    if (!KEYS.has(first) || SHARED_WITH_KUBERNETES.has(first)) return words;
    const converted = toAttributePath(words);
    return converted === words && first === words ? snakeCase(words) : converted;
  });
