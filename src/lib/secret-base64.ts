/** A shorter form would match by chance. */
const MIN_FORM_LENGTH = 8;
/** `base64` and `openssl base64` break their lines at these widths. */
const LINE_WRAPS = [/.{1,76}/g, /.{1,64}/g];

/**
 * Returns the base64 characters that depend on the secret alone, when it starts `offset` bytes into a group of three.
 * Each character holds 6 bits. A 9-byte secret at offset 1 covers bits 8 to 79, so it decides characters 2 to 12 (bits
 * 12 to 77).
 */
function encodeAtOffset(bytes: Buffer, offset: number): string {
  const encoded = Buffer.concat([Buffer.alloc(offset), bytes]).toString("base64");
  return encoded.slice(Math.ceil((offset * 4) / 3), Math.floor(((offset + bytes.length) * 4) / 3));
}

/**
 * Returns the forms that a secret takes in base64: alone, broken into lines, or inside a longer text such as
 * `user:secret`.
 */
export function base64FormsOf(secret: string): string[] {
  const bytes = Buffer.from(secret);
  const whole = bytes.toString("base64");
  const lines = LINE_WRAPS.flatMap((line) => whole.match(line) ?? []);
  const forms = [whole, ...lines, ...[0, 1, 2].map((offset) => encodeAtOffset(bytes, offset))];
  return [...new Set(forms)].filter((form) => form.length >= MIN_FORM_LENGTH);
}
