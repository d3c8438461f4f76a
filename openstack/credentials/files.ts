import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { parseDocument } from "yaml";
import { ConfigError } from "../../rollout/errors.ts";

export type Env = Readonly<Record<string, string | undefined>>;
export type Tree = Readonly<Record<string, unknown>>;

export interface Place {
  readonly env: Env;
  readonly cwd: string;
}

export interface CloudsFile {
  readonly path: string;
  readonly content: Tree;
}

const PATH_VARIABLES = {
  clouds: "OS_CLIENT_CONFIG_FILE",
  secure: "OS_CLIENT_SECURE_FILE",
  "clouds-public": "OS_CLIENT_VENDOR_FILE",
} as const;

export const cloudFault = (message: string): ConfigError => new ConfigError([{ path: "cloud", message }]);

const isTree = (value: unknown): value is Tree => typeof value === "object" && value !== null && !Array.isArray(value);
export const treeOf = (value: unknown): Tree => (isTree(value) ? value : {});

/** Later trees win, key by key. Dashes in keys become underscores. */
export function mergeSettings(...trees: readonly unknown[]): Tree {
  const merged = new Map<string, unknown>();
  for (const [written, value] of trees.flatMap((tree) => Object.entries(treeOf(tree)))) {
    const key = written.replaceAll("-", "_");
    if (value !== null && value !== "") merged.set(key, isTree(value) ? mergeSettings(merged.get(key), value) : value);
  }
  return Object.fromEntries(merged);
}

const homeOf = (env: Env): string => env.HOME ?? homedir();

export const expandPath = (path: string, { env, cwd }: Place): string =>
  path.startsWith("~/") ? join(homeOf(env), path.slice(2)) : resolve(cwd, path);

export function searchDirectories({ env, cwd }: Place): string[] {
  const home = homeOf(env);
  const user = [env.XDG_CONFIG_HOME, join(home, ".config")];
  if (process.platform === "darwin") user.unshift(join(home, "Library", "Application Support"));
  return [...new Set([cwd, ...user.flatMap((dir) => (dir ? join(dir, "openstack") : [])), "/etc/openstack"])];
}

/** The first file of its kind. Like the SDK, this never merges two of one kind. */
export async function findFile(kind: keyof typeof PATH_VARIABLES, place: Place): Promise<CloudsFile | undefined> {
  const variable = PATH_VARIABLES[kind];
  const named = place.env[variable];
  if (named) {
    const file = await load(expandPath(named, place));
    // Searching on could find a cloud of the same name that is another cloud.
    if (!file) throw cloudFault(`${variable} names ${named}, which does not exist. Correct it or unset it.`);
    return file;
  }
  for (const directory of searchDirectories(place)) {
    for (const extension of ["yaml", "yml", "json"]) {
      const file = await load(join(directory, `${kind}.${extension}`));
      if (file) return file;
    }
  }
  return undefined;
}

export async function readIfPresent(path: string): Promise<string | undefined> {
  try {
    return await readFile(path, "utf8");
  } catch (error) {
    const { code = "unknown error" } = error as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ENOTDIR") return undefined;
    throw cloudFault(`cannot read ${path} (${code}). Make it a file that this user may read.`);
  }
}

async function load(path: string): Promise<CloudsFile | undefined> {
  const text = await readIfPresent(path);
  if (text === undefined) return undefined;
  // Every scalar stays text, so that a password such as 0123 is sent as written.
  const options = { schema: "failsafe", customTags: ["null" as const], merge: true, uniqueKeys: false };
  // The parser's own errors and warnings quote the file, and so could quote a secret.
  const document = parseDocument(text, { ...options, logLevel: "error" });
  const invalid = (where: string): ConfigError =>
    cloudFault(`${path} is not valid YAML${where}. Correct it; a value with special characters needs quotes.`);
  const [error] = document.errors;
  if (error) throw invalid(` at line ${error.linePos?.[0].line ?? 1}`);
  try {
    return { path, content: treeOf(document.toJS()) };
  } catch {
    throw invalid("");
  }
}
