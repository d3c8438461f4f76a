/** Reads the JSON that we keep in the cluster, which may be damaged or from a later release. */
import { z } from "zod";

const versioned = z.object({ version: z.number() });

/** Undefined for a text that does not fit. */
export function parseStored<T>(schema: z.ZodType<T>, text: string | undefined): T | undefined {
  if (text === undefined) return undefined;
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** 0 for a text that does not tell. */
export const storedVersionOf = (text: string | undefined): number => parseStored(versioned, text)?.version ?? 0;
