import { stripVTControlCharacters } from "node:util";
import { likelySecretsIn, masked } from "../lib/secret-masking.ts";
import { KEPT_HOOK_OUTPUT_BYTES } from "../lib/limits.ts";

const QUOTED_LINES = 10;
const QUOTED_CHARACTERS = 1000;

/** The end of what a hook has printed, in bounded memory. */
export class Output {
  #tail = Buffer.alloc(0);
  #cut = false;

  add(chunk: Uint8Array): void {
    const joined = Buffer.concat([this.#tail, chunk]);
    this.#cut ||= joined.length > KEPT_HOOK_OUTPUT_BYTES;
    this.#tail = joined.subarray(-KEPT_HOOK_OUTPUT_BYTES);
  }

  /** The last lines, indented. Secrets are masked before the text is shortened, so that no half of one is left. */
  quote(secrets: readonly string[]): string {
    const text = stripVTControlCharacters(this.#tail.toString());
    const safe = masked(text, [...secrets, ...likelySecretsIn(text)]);
    // What was kept may begin in the middle of a secret.
    const whole = this.#cut ? safe.slice(Math.max(0, ...secrets.map(({ length }) => length))) : safe;
    return whole
      .trimEnd()
      .slice(-QUOTED_CHARACTERS)
      .split(/[\r\n]+/)
      .map((line) => line.replace(/\p{Cc}/gu, " ").trimEnd())
      .filter(Boolean)
      .slice(-QUOTED_LINES)
      .map((line) => `  ${line}`)
      .join("\n");
  }
}
