/** User data, and the secrets that are filled into it. */

const PLACEHOLDER = /\{\{\s*secrets\.([\w-]+)\s*\}\}/g;

export type UserDataSecrets = Readonly<Record<string, string>>;

/** cloud-init knows a format by its first bytes, and a shell takes a carriage return for part of a word. */
export const normalizeUserData = (text: string): string => text.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");

export const secretsNamedIn = (text: string): string[] => [
  ...new Set([...text.matchAll(PLACEHOLDER)].map(([, name = ""]) => name)),
];

/** In one pass, so that a secret is never read as a placeholder. */
export const fillSecrets = (text: string, secrets: UserDataSecrets): string =>
  text.replace(PLACEHOLDER, (placeholder, name: string) => secrets[name] ?? placeholder);
