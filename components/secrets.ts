/** Keeps credentials out of Pulumi's plain state, whether or not the user has marked them. */
import { secret } from "@pulumi/pulumi";
import { isOutputOrPromise } from "./outputs.ts";
import { SECRET_ACCESS_KEYS } from "../src/config/schema/access.ts";
import { drivers } from "../src/drivers/index.ts";

/** The keys of a hook or a silence that say what it runs or calls. Any of those may hold a credential. */
const SECRET_HOOK_KEYS = ["run", "shell", "job", "http", "prometheus", "env", "url", "headers"];

/** Paths into a pool's arguments. "*" is any key or index. */
const SECRET_PATHS = [
  ...drivers.secretPaths,
  ["controlPlane", "etcd", "key"],
  ["promoteFrom", "*", "kubeconfig"],
  ...SECRET_HOOK_KEYS.map((key) => ["hooks", "*", "*", key]),
];

type Path = readonly string[];

function markSecrets(value: unknown, paths: readonly Path[], mark: (value: unknown) => unknown): unknown {
  if (value === undefined || paths.length === 0) return value;
  if (isOutputOrPromise(value) || paths.some((path) => path.length === 0)) return mark(value);
  if (typeof value !== "object" || value === null) return value;
  const below = (key: string): Path[] =>
    paths.filter(([head]) => head === "*" || head === key).map((path) => path.slice(1));
  if (Array.isArray(value)) return value.map((item, index) => markSecrets(item, below(String(index)), mark));
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, markSecrets(item, below(key), mark)]));
}

export const withSecretsMarked = (args: object): unknown => markSecrets(args, SECRET_PATHS, secret);

/** The plugin has the access keys beside the pool's, and marks a secret in the form that Pulumi's protocol has. */
export const withSecretsWrapped = (properties: object, wrap: (value: unknown) => unknown): unknown =>
  markSecrets(properties, [...SECRET_PATHS, ...SECRET_ACCESS_KEYS.map((key) => [key])], wrap);

/**
 * The `additionalSecretOutputs` of a resource whose `output` echoes these arguments. Pulumi keeps the stored outputs
 * of a resource that does not change, so marking the inputs alone would leave a command that was once stored as text.
 */
export const secretOutputs = (output: string, { hooks }: { readonly hooks?: unknown }): string[] =>
  hooks === undefined ? [] : [output];
