import { RolloutError } from "../../lib/errors.ts";
import { findLikelySecrets, SECRET_MASK, maskSecrets } from "../../lib/secret-masking.ts";
import { base64FormsOf } from "../../lib/secret-base64.ts";
import type { NovaSpec } from "./schema.ts";
import { fillSecrets } from "./user-data.ts";
import { ReplyError } from "../../clients/openstack/http/reply.ts";

/** Shorter lines of a secret text are not masked, because they would match other text by chance. */
const SHORTEST_LINE = 12;
/** Matches long base64, such as the user data that Nova quotes, perhaps truncated, when it refuses a request. */
const ENCODED = /[A-Za-z0-9+/]{80,}={0,2}/g;

/** A list item of a cloud-config is echoed without its dash. */
const linesOf = (text: string): string[] =>
  text
    .split("\n")
    .map((line) => line.trim().replace(/^- +/, ""))
    .filter((line) => line.length >= SHORTEST_LINE);

function secretFormsOf({ userData = "", secrets }: NovaSpec): string[] {
  const whole = fillSecrets(userData, secrets);
  const ofSecrets = Object.values(secrets).flatMap((secret) => [secret.trim(), ...base64FormsOf(secret)]);
  return [...ofSecrets, ...[whole, ...Object.values(secrets)].flatMap(linesOf), ...base64FormsOf(whole)];
}

/**
 * Masks these pools' secrets and user data in a text from the cloud, such as a console log that echoes them. A server's
 * own token is stored nowhere and may be from an earlier run, so it is found by its form.
 */
export function redact(text: string, specs: readonly NovaSpec[]): string {
  const tokens = specs.some(({ join }) => join) ? findLikelySecrets(text) : [];
  return maskSecrets(text, [...specs.flatMap(secretFormsOf), ...tokens]).replace(ENCODED, SECRET_MASK);
}

/** Masks the secrets in the error of a request that carried user data. */
export function withoutSecrets(error: RolloutError, nova: NovaSpec): RolloutError {
  const quotesIt = error instanceof ReplyError && error.detail.includes("user_data");
  const message = quotesIt ? `Nova answered ${error.status}, and objects to nova.userData.` : error.message;
  return new RolloutError(error.reason, redact(message, [nova]), { transient: error.transient });
}
