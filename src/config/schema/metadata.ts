/** Declares what `.meta()` says about a key. `npm run generate` writes the argument types and the reference from it. */

/** The type that a front end with typed arguments offers for a single value. The parser also accepts it as text. */
export type ScalarType =
  "string" | "number" | "boolean" | "duration" | "nodeCount" | { readonly oneOf: readonly string[] };

export interface ObjectTypeInfo {
  /** The name is public. For example, "Rollout" is exported as `RolloutArgs`. */
  readonly name: string;
  readonly description: string;
  /** Names the type whose keys this one repeats, so that they are described once. */
  readonly extends?: string;
}

export interface KeyMetadata {
  /** The description is whole sentences in Markdown. Its links are relative to the page that has its table. */
  description?: string | undefined;
  /** Words a default that is worked out later. A default of `.default()` or `.prefault()` is read from the schema. */
  defaultText?: string;
  /** Is true if a change of the value makes a new generation of servers. */
  replacesServers?: boolean;
  /** The example is a value in TypeScript's syntax. */
  example?: string;
  /** A custom schema needs this, because zod cannot tell what it accepts. */
  scalarType?: ScalarType;
  /** Every object needs this. */
  objectType?: ObjectTypeInfo;
}

declare module "zod" {
  // eslint-disable-next-line @typescript-eslint/no-empty-object-type -- Only an interface can add to zod's own.
  interface GlobalMeta extends KeyMetadata {}
}
