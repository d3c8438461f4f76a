import { closeSync, openSync, readSync } from "node:fs";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { readBytes, TooLargeError } from "./bytes.ts";
import { MAX_FILE_BYTES } from "./limits.ts";

/**
 * Decodes UTF-8, or UTF-16 with a byte-order mark, which is what Windows PowerShell writes. Despite its name, the
 * function is the standard algorithm for this: https://encoding.spec.whatwg.org/#decode
 */
export const decodeText = (bytes: Uint8Array): string => legacyHookDecode(bytes);

/** Throws the system's error or a TooLargeError. It counts the bytes as it reads, because a pipe reports no size. */
export function readTextFile(path: string): string {
  const file = openSync(path, "r");
  try {
    const buffer = Buffer.alloc(MAX_FILE_BYTES + 1);
    for (let size = 0; size < buffer.length;) {
      const count = readSync(file, buffer.subarray(size));
      if (count === 0) return decodeText(buffer.subarray(0, size));
      size += count;
    }
    throw new TooLargeError(MAX_FILE_BYTES);
  } finally {
    closeSync(file);
  }
}

export const readTextStream = async (stream: AsyncIterable<Uint8Array>): Promise<string> =>
  decodeText(await readBytes(stream, MAX_FILE_BYTES));
