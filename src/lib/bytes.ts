import { formatMiB } from "./limits.ts";

/**
 * The message names the limit, as in "larger than 8 MiB". Like a system error, it has a `code` that is safe to show.
 */
export class TooLargeError extends Error {
  readonly code: string;

  constructor(maxBytes: number) {
    super(`larger than ${formatMiB(maxBytes)}`);
    this.code = this.message;
  }
}

/** Closes the stream as soon as it passes the limit. */
export async function readBytes(stream: AsyncIterable<Uint8Array>, maxBytes: number): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > maxBytes) throw new TooLargeError(maxBytes);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

const NEWLINE = 0x0a;

/** Yields the complete lines that are not empty. A last line without a newline was truncated, so it is dropped. */
export async function* readLines(stream: AsyncIterable<Uint8Array>, maxBytes: number): AsyncGenerator<string> {
  let parts: Uint8Array[] = [];
  let size = 0;
  const keep = (part: Uint8Array): void => {
    size += part.length;
    if (size > maxBytes) throw new TooLargeError(maxBytes);
    parts.push(part);
  };
  for await (const chunk of stream) {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      keep(chunk.subarray(start, end));
      if (size > 0) yield Buffer.concat(parts).toString();
      [parts, size, start] = [[], 0, end + 1];
    }
    keep(chunk.subarray(start));
  }
}

/** Returns undefined if the text is not JSON. The parser's own error would quote the text, which may hold a secret. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text.replace(/^\uFEFF/, ""));
  } catch {
    return undefined;
  }
}
