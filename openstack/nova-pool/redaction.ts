import { RolloutError } from "../../rollout/errors.ts";
import type { NovaSpec } from "../../rollout/spec/nova.ts";
import { ReplyError } from "../http/reply.ts";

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

/** For the failure of a request that carried user data. */
export function withoutSecrets(error: RolloutError, nova: NovaSpec): RolloutError {
  const quotesIt = error instanceof ReplyError && error.detail.includes("user_data");
  const message = quotesIt ? `Nova answered ${error.status}, and objects to nova.userData.` : error.message;
  return new RolloutError(redact(message, [nova]), { transient: error.transient });
}
