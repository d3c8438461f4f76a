/** Text files, however an editor or a shell has saved them. */
import { closeSync, openSync, readSync } from "node:fs";
import { MAX_FILE_BYTES } from "./limits.ts";
import { readBytes, TooLargeError } from "./bytes.ts";

const CHUNK_BYTES = 64 * 1024;

/** PowerShell writes UTF-16. With no byte order mark, YAML tells it by the zero in the first character. */
function encodingOf([first, second]: Uint8Array): string {
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return "utf-16le";
  return (first === 0xfe && second === 0xff) || first === 0 ? "utf-16be" : "utf-8";
}

export const decodeText = (bytes: Uint8Array): string => new TextDecoder(encodingOf(bytes)).decode(bytes);

/** Throws the system's error, or TooLarge. It counts as it reads, since a pipe does not tell its size. */
export function readTextFile(path: string): string {
  const file = openSync(path, "r");
  try {
    const chunks: Buffer[] = [];
    for (let size = 0; size <= MAX_FILE_BYTES;) {
      const chunk = Buffer.alloc(CHUNK_BYTES);
      const count = readSync(file, chunk);
      if (count === 0) return decodeText(Buffer.concat(chunks));
      chunks.push(Buffer.from(chunk.subarray(0, count)));
      size += count;
    }
    throw new TooLargeError(MAX_FILE_BYTES);
  } finally {
    closeSync(file);
  }
}

export const readTextStream = async (stream: AsyncIterable<Uint8Array>): Promise<string> =>
  decodeText(await readBytes(stream, MAX_FILE_BYTES));
