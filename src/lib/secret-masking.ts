/**
 * Finds and masks likely secrets in a hook's output or a console log. It never decides what Pulumi encrypts in state,
 * which components/secrets.ts does by key.
 */

export const SECRET_NAME = /secret|token|passw|passphrase|credential|auth(?!_url|_type|_sock)|cookie|key(?!stone)/i;
/** Masking shorter values would garble the output. */
export const MIN_NAMED_SECRET_LENGTH = 4;
export const SECRET_MASK = "[secret]";

const NAME = String.raw`(?:(-[\w-]+)[= ]|([\w-]+)["']?[=:]) *["']?(?:Bearer |Basic )?`;
const VALUE = String.raw`[^\s"'&;]`;
/** A pair may lie in the value of another. Reading each of those to its end would take quadratic time. */
const MAX_NESTED_VALUE_LENGTH = 8192;
const PAIR = new RegExp(String.raw`(?<![\w-])(?=${NAME}(${VALUE}{1,${MAX_NESTED_VALUE_LENGTH}}))`, "g");
const LONG_SECRET_PAIR = new RegExp(
  String.raw`(?<![\w-])(?=[\w-]*(?:${SECRET_NAME.source}))${NAME}(${VALUE}{${MAX_NESTED_VALUE_LENGTH},})`,
  "gi",
);
/** A variable, a path, a placeholder or the next flag is not itself a secret, so it is left readable. */
const REFERENCE = /^(\$|\.{0,2}\/|\{\{|-|\[secret\])/;
/** A log is cut to its last lines, so a key may lack its start. Its body is then found as lines of base64. */
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY-----[^]*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)/g;
/** A run needs both upper and lower case, which spares a hex digest, and few slashes, which spares a path. */
const looksLikeBase64 = (run: string): boolean => /[a-z]/.test(run) && /[A-Z]/.test(run) && run.split("/").length < 6;
const LONG_BASE64 = /[A-Za-z0-9+/]{64,}={0,2}/g;
/** This matches Keystone's Fernet tokens, JSON web tokens, kubeadm's join tokens, and the password in a URL. */
const TOKEN =
  /\bgAAAAA[\w=-]{20,}|\beyJ[\w-]{10,}\.[\w.-]{10,}|(?<![\w.-])[a-z0-9]{6}\.[a-z0-9]{16}(?![\w-])|(?<=:\/\/[^\s:@/]{0,128}:)[^\s@/]+(?=@)/g;

/** Finds pairs such as `--token x`, `TOKEN=x` and `Authorization: Bearer x`. */
export const findNameValuePairs = (text: string): [name: string, value: string][] =>
  [...text.matchAll(PAIR), ...text.matchAll(LONG_SECRET_PAIR)].map(([, flag, name, value]) => [
    flag ?? name ?? "",
    value ?? "",
  ]);

/** In a sentence such as "no token: connection refused", the word after the colon is not a secret. */
const isProse = (text: string, name: string, value: string): boolean =>
  !/passw/i.test(name) && /^[A-Za-z]+[.,:]?$/.test(value) && text.includes(`${name}: ${value}`);

export const findLikelySecrets = (text: string): string[] => [
  ...(text.match(PRIVATE_KEY) ?? []),
  ...(text.match(TOKEN) ?? []),
  ...(text.match(LONG_BASE64) ?? []).filter(looksLikeBase64),
  ...findNameValuePairs(text)
    .filter(
      ([name, value]) => SECRET_NAME.test(name) && value.length >= MIN_NAMED_SECRET_LENGTH && !REFERENCE.test(value),
    )
    .flatMap(([name, value]) => (isProse(text, name, value) ? [] : value)),
];

/**
 * Masks the longest secrets first, so that masking a secret inside a longer one cannot leave the rest of that one
 * visible.
 */
export const maskSecrets = (text: string, secrets: readonly string[]): string =>
  [...new Set(secrets)]
    .filter(Boolean)
    .sort((a, b) => b.length - a.length)
    .reduce((rest, secret) => rest.replaceAll(secret, SECRET_MASK), text);
