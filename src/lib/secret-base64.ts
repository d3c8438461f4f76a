/** A shorter form would match by chance. */
const MIN_FORM_LENGTH = 8;
/** The widths at which `base64` and `openssl base64` break their lines. */
const LINE_WRAPS = [/.{1,76}/g, /.{1,64}/g];

/** The characters that the secret alone decides, when it starts this many bytes into a group of three. */
function encodeAtOffset(bytes: Buffer, offset: number): string {
  const encoded = Buffer.concat([Buffer.alloc(offset), bytes]).toString("base64");
  return encoded.slice(Math.ceil((offset * 4) / 3), Math.floor(((offset + bytes.length) * 4) / 3));
}

/** What to look for in base64: the secret alone, broken into lines, or inside a longer text such as `user:secret`. */
export function base64FormsOf(secret: string): string[] {
  const bytes = Buffer.from(secret);
  const whole = bytes.toString("base64");
  const lines = LINE_WRAPS.flatMap((line) => whole.match(line) ?? []);
  const forms = [whole, ...lines, ...[0, 1, 2].map((offset) => encodeAtOffset(bytes, offset))];
  return [...new Set(forms)].filter((form) => form.length >= MIN_FORM_LENGTH);
}
