/** One pool in a stack's file or a spec file, whose keys can be changed in place. */
import { chmodSync, readFileSync, realpathSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { messageOf } from "../lib/errors.ts";
import { readTextFile } from "../lib/text-file.ts";
import { parseYaml } from "../lib/yaml.ts";
import { isMapping } from "../lib/mapping.ts";
import { type ConfigEdit, valueAt } from "./config-edits.ts";
import { InputError } from "./input-error.ts";
import { CONFIG_PREFIX } from "./keys.ts";
import { encryptedPaths } from "./spec-file.ts";
import { editYaml } from "./yaml-editor.ts";

/** Returns the places where a file may have one of the config's top-level keys. */
const pathsOf = (key: string): string[][] => [
  ["config", CONFIG_PREFIX + key],
  ["config", key],
  [CONFIG_PREFIX + key],
  [key],
];

export interface PoolFile {
  readonly isEncrypted: (path: readonly string[]) => boolean;
  /** Makes all of the edits, whose paths start below the pool, or else throws an InputError and makes none. */
  write(edits: readonly ConfigEdit[]): void;
}

function documentIn(file: string): unknown {
  try {
    return parseYaml(readTextFile(file), { lenient: true }).value;
  } catch {
    // Pulumi has got the config from somewhere else.
    return undefined;
  }
}

/** A key counts as encrypted if it holds a secret, or lies within one. */
function isEncrypted(value: unknown, [key, ...rest]: readonly string[]): boolean {
  const secrets = encryptedPaths(value, "");
  return key === undefined ? secrets.length > 0 : secrets.includes("") || isEncrypted(valueAt(value, [key]), rest);
}

/** A full disk or a kill must not leave half a file, which may hold the only copy of a stack's secrets. */
function replaceFile(file: string, text: string): void {
  const target = realpathSync(file);
  const temporary = `${target}.${process.pid}.tmp`;
  const { mode } = statSync(target);
  try {
    writeFileSync(temporary, text, { mode, flag: "wx" });
    chmodSync(temporary, mode);
    renameSync(temporary, target);
  } finally {
    rmSync(temporary, { force: true });
  }
}

/** In a fleet, the edits go below `cluster`, so that they change no other cluster. */
export function openPoolFile(file: string, pool: string, cluster?: string): PoolFile {
  const document = documentIn(file);
  const find = (key: string, name: string): string[] | undefined =>
    pathsOf(key)
      .map((path) => [...path, name])
      .find((path) => isMapping(valueAt(document, path)));
  const inPools = find("pools", pool);
  const root = cluster === undefined ? inPools : find("clusters", cluster)?.concat("pools", pool);
  const shared = cluster !== undefined && inPools ? valueAt(document, inPools) : undefined;
  const refusal = (why: string): InputError => new InputError(`${file} is unchanged, as ${why}. Edit it by hand.`);
  return {
    isEncrypted: (path) => [shared, root && valueAt(document, root)].some((settings) => isEncrypted(settings, path)),
    write(edits) {
      if (!root) throw refusal(`it does not hold pool ${pool} as a plain map`);
      const kept = edits.find(({ path, value }) => value === undefined && valueAt(shared, path) !== undefined);
      if (kept) throw refusal(`${kept.path.join(".")} has to go, and all clusters share it`);
      const fromTop = edits.map(({ path, value }) => ({ path: [...root, ...path], value }));
      const edited = editYaml(readFileSync(file, "utf8"), fromTop);
      if (edited === undefined) throw refusal("these keys are shared through a YAML anchor, or it is not UTF-8");
      try {
        replaceFile(file, edited);
      } catch (error) {
        throw refusal(`it cannot be written: ${messageOf(error)}`);
      }
    },
  };
}
