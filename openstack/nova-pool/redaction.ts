import type { NovaSpec } from "../../rollout/spec/nova.ts";

const HIDDEN = "[secret]";
/** A shorter line of a longer text would match by chance. */
const SHORTEST_LINE = 12;
/** Such as the user data that Nova quotes, perhaps cut short, when it refuses a request. */
const ENCODED = /[A-Za-z0-9+/]{80,}={0,2}/g;

/** Takes these pools' secrets out of a text from the cloud, such as a console log that echoes a join command. */
export function redact(text: string, specs: readonly NovaSpec[]): string {
  const forms = specs
    .flatMap(({ secrets }) => Object.values(secrets))
    .flatMap((secret) => [
      secret.trim(),
      Buffer.from(secret).toString("base64"),
      ...secret.split("\n").flatMap((line) => (line.trim().length < SHORTEST_LINE ? [] : line.trim())),
    ])
    .sort((a, b) => b.length - a.length);
  return forms.reduce((rest, form) => rest.replaceAll(form, HIDDEN), text).replace(ENCODED, HIDDEN);
}
