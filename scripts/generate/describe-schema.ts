/** Walks a zod schema and returns its keys as plain data. It knows nothing of any front end or output format. */
import { z } from "zod";
import type { KeyMetadata, ObjectTypeInfo, ScalarType } from "../../src/config/schema/metadata.ts";

export type ValueType =
  | { readonly kind: "scalar"; readonly scalar: ScalarType }
  | { readonly kind: "unknown" }
  | { readonly kind: "list" | "map" | "nullable"; readonly of: ValueType }
  | ObjectType;

export interface ObjectType extends ObjectTypeInfo {
  readonly kind: "object";
  /** The keys of the type that it extends are included. */
  readonly keys: readonly ConfigKey[];
}

export interface ConfigKey {
  readonly name: string;
  readonly type: ValueType;
  readonly description: string;
  readonly required: boolean;
  /** The default is as a user would write it. An empty list or map counts as no default. */
  readonly defaultValue: unknown;
  readonly defaultText: string | undefined;
  readonly replacesServers: boolean;
  readonly example: string | undefined;
  /** Pulumi needs this argument before any output is known. */
  readonly isPlain?: boolean;
}

type Schema = z.core.$ZodType;

const hasDefault = (schema: Schema): schema is z.ZodDefault | z.ZodPrefault =>
  schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault;

/** Lists a schema and those that it wraps, from the outside in. Of a transform, it follows the input. */
function layersOf(schema: Schema): Schema[] {
  if (schema instanceof z.ZodPipe) return [schema, ...layersOf(schema.in)];
  if (schema instanceof z.ZodOptional || hasDefault(schema)) return [schema, ...layersOf(schema.unwrap())];
  return [schema];
}

/** Where two layers set the same field, the outer one wins. */
const metadataOf = (schema: Schema): KeyMetadata =>
  layersOf(schema).reduce<KeyMetadata>((outer, layer) => ({ ...z.globalRegistry.get(layer), ...outer }), {});

export const isRequired = (schema: Schema): boolean =>
  !layersOf(schema).some((layer) => layer instanceof z.ZodOptional || hasDefault(layer));

/** Such an object only limits the keys, and leaves their values to another schema. */
const hasOnlyUnknownValues = (shape: z.ZodRawShape): boolean =>
  Object.values(shape).every((schema) => layersOf(schema).at(-1) instanceof z.ZodUnknown);

function describeType(schema: Schema, path: string): ValueType {
  const { scalarType, objectType } = metadataOf(schema);
  if (scalarType) return { kind: "scalar", scalar: scalarType };
  const inner = layersOf(schema).at(-1);
  if (inner instanceof z.ZodString) return { kind: "scalar", scalar: "string" };
  if (inner instanceof z.ZodUnknown) return { kind: "unknown" };
  if (inner instanceof z.ZodNullable) return { kind: "nullable", of: describeType(inner.unwrap(), path) };
  if (inner instanceof z.ZodArray) return { kind: "list", of: describeType(inner.element, path) };
  if (inner instanceof z.ZodRecord) return { kind: "map", of: describeType(inner.valueType, path) };
  if (inner instanceof z.ZodObject && objectType) {
    return { kind: "object", ...objectType, keys: describeKeys(inner.shape, `${path}.`) };
  }
  if (inner instanceof z.ZodObject && hasOnlyUnknownValues(inner.shape))
    return { kind: "map", of: { kind: "unknown" } };
  throw new Error(`The type of ${path} is not known. Give its schema a scalarType or an objectType with .meta().`);
}

const isEmpty = (value: unknown): boolean =>
  typeof value === "object" && value !== null && Object.keys(value).length === 0;

export function describeKeys(shape: z.ZodRawShape, pathPrefix = ""): ConfigKey[] {
  return Object.entries(shape).map(([name, schema]) => {
    const path = pathPrefix + name;
    const { description, defaultText, example, replacesServers = false } = metadataOf(schema);
    if (!description) throw new Error(`The key ${path} has no description. Give its schema one with .meta().`);
    const written: unknown = layersOf(schema).find(hasDefault)?.def.defaultValue;
    const defaultValue = isEmpty(written) ? undefined : written;
    const type = describeType(schema, path);
    return {
      name,
      type,
      description,
      required: isRequired(schema),
      defaultValue,
      defaultText,
      replacesServers,
      example,
    };
  });
}

export function describeObject(schema: Schema, path: string): ObjectType {
  const type = describeType(schema, path);
  if (type.kind !== "object") throw new Error(`The schema of ${path} is not an object.`);
  return type;
}

/** Returns the object that a value is, or that its items are. */
export function objectTypeIn(type: ValueType): ObjectType | undefined {
  if (type.kind === "object") return type;
  return "of" in type ? objectTypeIn(type.of) : undefined;
}

/** Returns an object type and all those below it, by name. */
export function objectTypesIn(root: ObjectType): Map<string, ObjectType> {
  const children = root.keys.flatMap(({ type }) => objectTypeIn(type) ?? []);
  return new Map([[root.name, root], ...children.flatMap((child) => [...objectTypesIn(child)])]);
}

/** Returns the keys that a type adds to the one that it extends. */
export function ownKeysOf(type: ObjectType, all: ReadonlyMap<string, ObjectType>): ConfigKey[] {
  const inherited = type.extends === undefined ? [] : (all.get(type.extends)?.keys ?? []);
  return type.keys.filter((key) => !inherited.some(({ name }) => name === key.name));
}
