/** One pool in a stack's file or a spec file, whose keys can be changed in place. */
import { chmodSync, readFileSync, realpathSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { messageOf } from "../lib/errors.ts";
import { readTextFile } from "../lib/text-file.ts";
import { parseYaml } from "../lib/yaml.ts";
import { type ConfigEdit, valueAt } from "./config-edits.ts";
import { InputError } from "./input-error.ts";
import { CONFIG_PREFIX } from "./keys.ts";
import { encryptedPaths } from "./spec-file.ts";
import { isMapping } from "./stack-config.ts";
import { editYaml } from "./yaml-editor.ts";

const POOLS_PATHS = [["config", `${CONFIG_PREFIX}pools`], ["config", "pools"], [`${CONFIG_PREFIX}pools`], ["pools"]];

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

export function openPoolFile(file: string, pool: string): PoolFile {
  const document = documentIn(file);
  const root = POOLS_PATHS.map((path) => [...path, pool]).find((path) => isMapping(valueAt(document, path)));
  const refusal = (why: string): InputError => new InputError(`${file} is unchanged, as ${why}. Edit it by hand.`);
  return {
    isEncrypted: (path) => root !== undefined && isEncrypted(valueAt(document, root), path),
    write(edits) {
      if (!root) throw refusal(`it does not hold pool ${pool} as a plain map`);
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
