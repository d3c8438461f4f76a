import { stripVTControlCharacters } from "node:util";
import { findLikelySecrets, maskSecrets } from "../lib/secret-masking.ts";
import { KEPT_HOOK_OUTPUT_BYTES } from "../lib/limits.ts";

const EXCERPT_LINES = 10;
const EXCERPT_CHARACTERS = 1000;

/** The end of what a hook has printed, in bounded memory. */
export class OutputTail {
  #tail = Buffer.alloc(0);
  #truncated = false;

  add(chunk: Uint8Array): void {
    const joined = Buffer.concat([this.#tail, chunk]);
    this.#truncated ||= joined.length > KEPT_HOOK_OUTPUT_BYTES;
    this.#tail = joined.subarray(-KEPT_HOOK_OUTPUT_BYTES);
  }

  /**
   * Returns the last lines, indented. Secrets are masked before the text is shortened, so that no part of one is left.
   */
  excerpt(secrets: readonly string[]): string {
    const text = stripVTControlCharacters(this.#tail.toString());
    const safe = maskSecrets(text, [...secrets, ...findLikelySecrets(text)]);
    // What was kept may begin in the middle of a secret.
    const whole = this.#truncated ? safe.slice(Math.max(0, ...secrets.map(({ length }) => length))) : safe;
    return whole
      .trimEnd()
      .slice(-EXCERPT_CHARACTERS)
      .split(/[\r\n]+/)
      .map((line) => line.replace(/\p{Cc}/gu, " ").trimEnd())
      .filter(Boolean)
      .slice(-EXCERPT_LINES)
      .map((line) => `  ${line}`)
      .join("\n");
  }
}
