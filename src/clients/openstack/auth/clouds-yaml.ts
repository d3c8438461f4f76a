import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import type { Env } from "../../../lib/env.ts";
import { readTextFile } from "../../../lib/text-file.ts";
import { parseYaml, YamlError } from "../../../lib/yaml.ts";
import { ConfigError } from "../../../lib/errors.ts";
import type { Reason } from "../../../lib/reasons.ts";
import { isMapping } from "../../../lib/mapping.ts";

export type SettingsTree = Readonly<Record<string, unknown>>;

export interface ProcessEnvironment {
  readonly env: Env;
  readonly cwd: string;
}

export interface CloudsFile {
  readonly path: string;
  readonly content: SettingsTree;
}

const PATH_VARIABLES = {
  clouds: "OS_CLIENT_CONFIG_FILE",
  secure: "OS_CLIENT_SECURE_FILE",
  "clouds-public": "OS_CLIENT_VENDOR_FILE",
} as const;

export const cloudConfigError = (message: string, reason: Reason = "CloudAuthFailed"): ConfigError =>
  new ConfigError([{ path: "cloud", message, reason }]);

export const asSettingsTree = (value: unknown): SettingsTree => (isMapping(value) ? value : {});

/** Later trees win, key by key. Dashes in keys become underscores. */
export function mergeSettings(...trees: readonly unknown[]): SettingsTree {
  const merged = new Map<string, unknown>();
  for (const [written, value] of trees.flatMap((tree) => Object.entries(asSettingsTree(tree)))) {
    const key = written.replaceAll("-", "_");
    if (value !== null && value !== "")
      merged.set(key, isMapping(value) ? mergeSettings(merged.get(key), value) : value);
  }
  return Object.fromEntries(merged);
}

const homeOf = (env: Env): string => env.HOME ?? homedir();

export const expandPath = (path: string, { env, cwd }: ProcessEnvironment): string =>
  path.startsWith("~/") ? join(homeOf(env), path.slice(2)) : resolve(cwd, path);

export function searchDirectories({ env, cwd }: ProcessEnvironment): string[] {
  const home = homeOf(env);
  const user = [env.XDG_CONFIG_HOME, join(env.SNAP_REAL_HOME ?? home, ".config")];
  if (process.platform === "darwin") user.unshift(join(home, "Library", "Application Support"));
  const parents = [...user, ...(env.XDG_CONFIG_DIRS ?? "/etc/xdg").split(delimiter), "/etc"];
  return [...new Set([cwd, ...parents.flatMap((dir) => (dir ? join(dir, "openstack") : []))])];
}

/**
 * Returns the first file of this kind on the search path. Like the OpenStack SDK, it never merges two files of one
 * kind.
 */
export function findCloudsFile(
  kind: keyof typeof PATH_VARIABLES,
  environment: ProcessEnvironment,
): CloudsFile | undefined {
  const variable = PATH_VARIABLES[kind];
  const named = environment.env[variable];
  if (named) {
    const file = load(expandPath(named, environment));
    // The search stops here, because another file could define a different cloud under the same name.
    if (!file) throw cloudConfigError(`${variable} names ${named}, which does not exist. Correct it or unset it.`);
    return file;
  }
  for (const directory of searchDirectories(environment)) {
    for (const extension of ["yaml", "yml", "json"]) {
      const file = load(join(directory, `${kind}.${extension}`));
      if (file) return file;
    }
  }
  return undefined;
}

export function readIfPresent(path: string): string | undefined {
  try {
    return readTextFile(path);
  } catch (error) {
    const { code = "unknown error" } = error as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ENOTDIR") return undefined;
    throw cloudConfigError(
      `cannot read ${path} (${code}). Check that it is the right file, and that this user may read it.`,
      "InvalidConfig",
    );
  }
}

function load(path: string): CloudsFile | undefined {
  const text = readIfPresent(path);
  if (text === undefined) return undefined;
  try {
    return { path, content: asSettingsTree(parseYaml(text, { asText: true, lenient: true }).value) };
  } catch (error) {
    throw error instanceof YamlError ? cloudConfigError(`${path} ${error.message}`, "InvalidConfig") : error;
  }
}
