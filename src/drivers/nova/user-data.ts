/** Prepares user data, and fills the secrets into it. */

const PLACEHOLDER = /\{\{\s*secrets\.([\w-]+)\s*\}\}/g;

export type UserDataSecrets = Readonly<Record<string, string>>;

/**
 * Removes a byte order mark, because cloud-init detects the format from the first bytes. It also removes carriage
 * returns, which a shell would treat as part of a word.
 */
export const normalizeUserData = (text: string): string => text.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");

export const secretsNamedIn = (text: string): string[] => [
  ...new Set([...text.matchAll(PLACEHOLDER)].map(([, name = ""]) => name)),
];

/** Replaces the placeholders in one pass, so that a secret is never read as a placeholder. */
export const fillSecrets = (text: string, secrets: UserDataSecrets): string =>
  text.replace(PLACEHOLDER, (placeholder, name: string) => secrets[name] ?? placeholder);
