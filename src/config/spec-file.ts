/** Reads a spec into the form in which Pulumi gives config: keys without their namespace, and structures as JSON. */
import { resolve } from "node:path";
import { CONFIG_PREFIX } from "./keys.ts";
import { findYamlCoercions } from "./yaml-coercions.ts";
import { readTextFile, readTextStream } from "../lib/text-file.ts";
import { parseYaml, type ParsedYaml, YamlError } from "../lib/yaml.ts";
import { messageOf } from "../lib/errors.ts";
import { isMapping } from "../lib/mapping.ts";
import { formatFieldPath } from "./schema/objects.ts";
import { InputError } from "./input-error.ts";

export interface ConfigValues {
  readonly values: Readonly<Record<string, string>>;
  /** The source writes this before each top-level key. */
  readonly prefix: string;
  /** These errors in the file, one line each, can no longer be seen in `values`. */
  readonly errors?: readonly string[];
}

const STACK_FILE_KEYS = ["config", "encryptionsalt", "encryptedkey", "secretsprovider", "environment"];

export function encryptedPaths(value: unknown, path: string): string[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => encryptedPaths(item, `${path}[${index}]`));
  if (!isMapping(value)) return [];
  if (typeof value.secure === "string" && Object.keys(value).length === 1) return [path];
  return Object.entries(value).flatMap(([key, item]) => encryptedPaths(item, `${path}.${key}`));
}

/** Such keys are ignored so that they can hold YAML anchors, as in a Compose or a GitLab CI file. */
const EXTENSION_KEY = /^(x-|\.)/;

const isStackFile = (document: object): boolean => Object.keys(document).every((key) => STACK_FILE_KEYS.includes(key));
const isOwnStackKey = (key: string): boolean => key.startsWith(CONFIG_PREFIX) || !key.includes(":");

function yamlOf(text: string, file: string): ParsedYaml {
  try {
    return parseYaml(text);
  } catch (error) {
    throw error instanceof YamlError ? new InputError(`${file} ${error.message}`) : error;
  }
}

function parseDocument(text: string, file: string): Record<string, unknown> {
  const yaml = yamlOf(text, file);
  if (!isMapping(yaml.value)) throw new InputError(`${file} must hold a map with the keys cluster and pools.`);
  const document = Object.fromEntries(Object.entries(yaml.value).filter(([key]) => !EXTENSION_KEY.test(key)));
  const byPulumi = isStackFile(document);
  const errors = findYamlCoercions(yaml, byPulumi)
    .filter(({ path: [top, key] }) => !byPulumi || top !== "config" || isOwnStackKey(String(key)))
    .map(({ path, message }) => `${formatFieldPath(path)}: ${message}`);
  if (errors.length > 0) throw new InputError([`Fix ${file}:`, ...errors].join("\n  "));
  return document;
}

export function parseSpec(text: string, file: string): ConfigValues {
  const document = parseDocument(text, file);
  const inStack = isStackFile(document);
  const config = inStack ? document.config : document;
  const own = Object.entries(isMapping(config) ? config : {}).filter(
    ([key, value]) => value !== null && (!inStack || isOwnStackKey(key)),
  );
  const [secret] = own.flatMap(([key, value]) => encryptedPaths(value, key));
  if (secret !== undefined) {
    throw new InputError(`${file}: ${secret} is a secret that only Pulumi can decrypt. Use --stack instead of --spec.`);
  }
  const values = new Map<string, string>();
  for (const [key, value] of own) {
    const name = key.startsWith(CONFIG_PREFIX) ? key.slice(CONFIG_PREFIX.length) : key;
    if (values.has(name)) throw new InputError(`${file} has both ${name} and ${CONFIG_PREFIX}${name}. Remove one.`);
    if (name !== "pools" && name !== "clusters" && typeof value === "object")
      throw new InputError(`${file}: ${key} must be text.`);
    values.set(name, typeof value === "string" ? value : JSON.stringify(value));
  }
  const prefix = own.some(([key]) => key.startsWith(CONFIG_PREFIX)) ? CONFIG_PREFIX : "";
  return { values: Object.fromEntries(values), prefix };
}

export async function readText(file: string, cwd: string, what: string): Promise<string> {
  try {
    return file === "-" ? await readTextStream(process.stdin) : readTextFile(resolve(cwd, file));
  } catch (error) {
    throw new InputError(`Cannot read ${what} ${file}: ${messageOf(error)}.`);
  }
}

const titleOf = (file: string): string => (file === "-" ? "Standard input" : file);

export const readSpec = async (file: string, cwd: string): Promise<ConfigValues> =>
  parseSpec(await readText(file, cwd, "the spec"), titleOf(file));

/** Reads a spec as a document, without turning its maps and lists into JSON text. */
export const readDocument = async (file: string, cwd: string): Promise<Record<string, unknown>> =>
  parseDocument(await readText(file, cwd, "the spec"), titleOf(file));
