/** Packs the journal of a large pool, which lists its servers, so that it fits in a ConfigMap. This is a stored format. */
import { brotliCompressSync, brotliDecompressSync, constants } from "node:zlib";
import { z } from "zod";
import { parseStored } from "../../../lib/versioned-json.ts";

/** A shorter journal stays readable with `kubectl`. A ConfigMap holds 1 MiB. */
const MAX_PLAIN_BYTES = 512 * 1024;
const MAX_UNPACKED_BYTES = 64 * 1024 * 1024;

/** The version makes a release that cannot unpack it ask for an upgrade, where it would otherwise call it damaged. */
const packedSchema = z.object({ version: z.literal(2), brotli: z.string() });

/** One id may stand in several lists, which lie too far apart for gzip to notice. Higher qualities take seconds. */
const BROTLI = { params: { [constants.BROTLI_PARAM_QUALITY]: 5, [constants.BROTLI_PARAM_LGWIN]: 24 } };

export const packJournal = (text: string): string =>
  Buffer.byteLength(text) <= MAX_PLAIN_BYTES
    ? text
    : JSON.stringify({ version: 2, brotli: brotliCompressSync(text, BROTLI).toString("base64") });

/** What cannot be unpacked comes back empty, which the journal's parser reports as damaged. */
export function unpackJournal(stored: string): string {
  const packed = parseStored(packedSchema, stored);
  if (!packed) return stored;
  try {
    const bytes = Buffer.from(packed.brotli, "base64");
    return brotliDecompressSync(bytes, { maxOutputLength: MAX_UNPACKED_BYTES }).toString();
  } catch {
    return "";
  }
}
