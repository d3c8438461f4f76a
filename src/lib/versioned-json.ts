/** Reads the JSON that we keep in the cluster, which may be damaged or from a later release. */
import { z } from "zod";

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
