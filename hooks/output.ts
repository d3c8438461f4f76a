import { stripVTControlCharacters } from "node:util";

const KEPT_BYTES = 64 * 1024;
const QUOTED_LINES = 10;
const QUOTED_CHARACTERS = 1000;
const MASK = "[secret]";

/** The end of what a hook has printed, in bounded memory. */
export class Output {
  #tail = Buffer.alloc(0);
  #cut = false;

  add(chunk: Uint8Array): void {
    const joined = Buffer.concat([this.#tail, chunk]);
    this.#cut ||= joined.length > KEPT_BYTES;
    this.#tail = joined.subarray(-KEPT_BYTES);
  }

  /** The last lines, indented. Secrets are masked before the text is shortened, so that no half of one is left. */
  quote(secrets: readonly string[]): string {
    const longestFirst = secrets.toSorted((a, b) => b.length - a.length);
    const plain = stripVTControlCharacters(this.#tail.toString());
    const masked = longestFirst.reduce((text, secret) => text.replaceAll(secret, MASK), plain);
    // What was kept may begin in the middle of a secret.
    const whole = this.#cut ? masked.slice(longestFirst[0]?.length ?? 0) : masked;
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
