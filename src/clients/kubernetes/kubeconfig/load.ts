/** Finds kubeconfig files and merges them as kubectl does. No message quotes their content. */
import { delimiter, dirname, join, resolve } from "node:path";
import { z } from "zod";
import type { Env } from "../../../lib/env.ts";
import { readTextFile } from "../../../lib/text-file.ts";
import { parseYaml, YamlError } from "../../../lib/yaml.ts";
import { errorCodeOf, ConfigError } from "../../../lib/errors.ts";
import type { Reason } from "../../../lib/reasons.ts";

export const kubeconfigError = (message: string, reason: Reason = "KubernetesAuthFailed"): ConfigError =>
  new ConfigError([{ path: "kubeconfig", message, reason }]);

// kubectl writes null for an empty list, and reads "" as unset.
const optional = <T extends z.ZodType>(schema: T) =>
  z.preprocess((value) => (value === null || value === "" ? undefined : value), schema.optional());
const text = optional(z.string());
// kubectl reads YAML 1.1, in which "yes" is true.
const flag = optional(
  z.stringbool({ truthy: ["true", "yes", "y", "on"], falsy: ["false", "no", "n", "off"] }).or(z.boolean()),
);
const texts = optional(z.array(z.string()));

const cluster = z.object({
  server: text,
  "certificate-authority": text,
  "certificate-authority-data": text,
  "insecure-skip-tls-verify": flag,
  "tls-server-name": text,
  "proxy-url": text,
  "disable-compression": flag,
  extensions: optional(z.array(z.object({ name: z.string(), extension: z.unknown() }))),
});

const exec = z.object({
  apiVersion: z.string(),
  command: z.string(),
  args: texts,
  env: optional(z.array(z.object({ name: z.string(), value: z.string() }))),
  installHint: text,
  provideClusterInfo: flag,
  interactiveMode: text,
});

const user = z.object({
  token: text,
  tokenFile: text,
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  username: text,
  password: text,
  as: text,
  "as-uid": text,
  "as-groups": texts,
  "as-user-extra": optional(z.record(z.string(), z.array(z.string()))),
  "auth-provider": optional(z.object({})),
  exec: optional(exec),
});

const context = z.object({ cluster: text, user: text, namespace: text });

const kubeconfig = z.object({
  "current-context": text,
  clusters: optional(z.array(z.object({ name: z.string(), cluster: optional(cluster) }))),
  users: optional(z.array(z.object({ name: z.string(), user: optional(user) }))),
  contexts: optional(z.array(z.object({ name: z.string(), context: optional(context) }))),
});

/** The entry's relative paths are resolved against `dir`. */
type NamedEntry<Schema extends z.ZodType> = Partial<z.output<Schema>> & { readonly name: string; readonly dir: string };
export type ClusterEntry = NamedEntry<typeof cluster>;
export type UserEntry = NamedEntry<typeof user>;
export type ExecEntry = z.output<typeof exec>;

/** Where several files have an entry of one name, the first counts. */
export interface Kubeconfig {
  readonly currentContext: string | undefined;
  readonly clusters: readonly ClusterEntry[];
  readonly users: readonly UserEntry[];
  readonly contexts: readonly NamedEntry<typeof context>[];
}

/** `given` is a path, or the text itself. */
export function loadKubeconfig(given: string | undefined, env: Env): Kubeconfig {
  const trimmed = given?.trim() ?? "";
  if (given !== undefined && /\n|^\{/.test(trimmed)) return parse(given, "the text", process.cwd());
  const paths = trimmed === "" ? defaultPaths(env) : [expandHome(trimmed, env)];
  const files = paths.flatMap((path) => read(path) ?? []);
  if (files.length === 0) {
    const searched = paths.length > 0 ? `no file exists at ${paths.map(printablePath).join(" or ")}` : "none was given";
    throw kubeconfigError(`${searched}. Give a kubeconfig's path or text, or set KUBECONFIG.`);
  }
  return {
    currentContext: files.find((file) => file.currentContext)?.currentContext,
    clusters: files.flatMap((file) => file.clusters),
    users: files.flatMap((file) => file.users),
    contexts: files.flatMap((file) => file.contexts),
  };
}

const homeOf = (env: Env): string | undefined => env.HOME ?? env.USERPROFILE;

const expandHome = (path: string, env: Env): string => path.replace(/^~(?=\/)/, () => homeOf(env) ?? "~");

function defaultPaths(env: Env): string[] {
  if (env.KUBECONFIG) return env.KUBECONFIG.split(delimiter).filter(Boolean);
  const home = homeOf(env);
  return home ? [join(home, ".kube", "config")] : [];
}

/**
 * Hides a "path" that does not look like one, because it may be a kubeconfig or a key that was encoded or joined into
 * one line.
 */
export const printablePath = (path: string): string =>
  /^.{1,200}$/.test(path) && !path.includes(": ") ? path : "that path";

function read(path: string): Kubeconfig | undefined {
  let content: string;
  try {
    content = readTextFile(path);
  } catch (error) {
    const code = errorCodeOf(error) ?? "not a path";
    if (["ENOENT", "ENOTDIR", "ENAMETOOLONG"].includes(code)) return undefined;
    throw kubeconfigError(`${printablePath(path)} cannot be read (${code}). Give a readable file.`);
  }
  return parse(content, path, dirname(resolve(path)));
}

function parse(content: string, source: string, dir: string): Kubeconfig {
  const parsed = kubeconfig.safeParse(readYaml(content, source) ?? {});
  if (!parsed.success) {
    const fieldPaths = parsed.error.issues.map(({ path }) => path.join(".") || "the top level");
    throw kubeconfigError(`${source} is not a kubeconfig. Correct ${fieldPaths.join(", ")}.`);
  }
  const { clusters = [], users = [], contexts = [] } = parsed.data;
  for (const [kind, entries] of Object.entries({ clusters, users, contexts })) {
    const duplicate = [...Map.groupBy<string, { name: string }>(entries, ({ name }) => name).values()].find(
      (same) => same.length > 1,
    )?.[0];
    if (duplicate) throw kubeconfigError(`${source} has two ${kind} named "${duplicate.name}". Remove or rename one.`);
  }
  return {
    currentContext: parsed.data["current-context"],
    clusters: clusters.map(({ name, cluster: entry }) => ({ ...entry, name, dir })),
    users: users.map(({ name, user: entry }) => ({ ...entry, name, dir })),
    contexts: contexts.map(({ name, context: entry }) => ({ ...entry, name, dir })),
  };
}

function readYaml(content: string, source: string): unknown {
  try {
    return parseYaml(content, { lenient: true }).value;
  } catch (error) {
    throw error instanceof YamlError ? kubeconfigError(`${source} ${error.message}`) : error;
  }
}
