/** Reads the JSON that we keep in the cluster, which may be damaged or from a later release. */
import { z } from "zod";
import { RolloutError } from "./errors.ts";
import { PACKAGE_NAME } from "./package-name.ts";

const versioned = z.object({ version: z.number() });

/** Returns undefined if the text is not JSON or does not match the schema. */
export function parseStored<T>(schema: z.ZodType<T>, text: string | undefined): T | undefined {
  if (text === undefined) return undefined;
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** Returns 0 if the text has no readable version. */
export const storedVersionOf = (text: string | undefined): number => parseStored(versioned, text)?.version ?? 0;

interface StoredFormat {
  /** This is the latest version that this release can read. */
  readonly version: number;
  /** This names where the text is stored, and begins each error's message. */
  readonly subject: string;
  /** This sentence says how to repair a damaged text. */
  readonly remedy: string;
}

/** Throws if the text is damaged, or from a later release. */
export function requireStored<T>(schema: z.ZodType<T>, text: string, { version, subject, remedy }: StoredFormat): T {
  if (storedVersionOf(text) > version)
    throw new RolloutError(
      "IncompatibleRelease",
      `${subject} was written by a later release. Upgrade ${PACKAGE_NAME}.`,
    );
  const parsed = parseStored(schema, text);
  if (parsed === undefined) throw new RolloutError("StateCorrupted", `${subject} is damaged. ${remedy}`);
  return parsed;
}
