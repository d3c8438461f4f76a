/** Reads a spec into the form in which Pulumi gives config: keys without their namespace, and structures as JSON. */
import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { text as readStream } from "node:stream/consumers";
import { parse } from "yaml";
import { CONFIG_PREFIX } from "../../connect/config/keys.ts";
import { isTable } from "../../connect/config/stack-config.ts";
import { messageOf } from "../../rollout/errors.ts";
import { InputError } from "../exit.ts";

export interface ConfigValues {
  readonly values: Readonly<Record<string, string>>;
  /** How the source spells its top-level keys. */
  readonly prefix: string;
}

const STACK_FILE_KEYS = ["config", "encryptionsalt", "encryptedkey", "secretsprovider", "environment"];

function encryptedPaths(value: unknown, path: string): string[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => encryptedPaths(item, `${path}[${index}]`));
  if (!isTable(value)) return [];
  if (typeof value.secure === "string" && Object.keys(value).length === 1) return [path];
  return Object.entries(value).flatMap(([key, item]) => encryptedPaths(item, `${path}.${key}`));
}

function parseDocument(text: string, file: string): Record<string, unknown> {
  let document: unknown;
  try {
    document = parse(text, { merge: true, logLevel: "error" });
  } catch (error) {
    // The lines after the first quote the file, which may hold a credential.
    throw new InputError(`${file} is neither YAML nor JSON: ${messageOf(error).replace(/:?\n.*/s, "")}.`);
  }
  if (isTable(document)) return document;
  throw new InputError(`${file} must hold a map with the keys cluster and pools.`);
}

export function parseSpec(text: string, file: string): ConfigValues {
  const document = parseDocument(text, file);
  const isStackFile = Object.keys(document).every((key) => STACK_FILE_KEYS.includes(key));
  const config = isStackFile ? document.config : document;
  const own = Object.entries(isTable(config) ? config : {}).filter(
    ([key, value]) => value !== null && (!isStackFile || key.startsWith(CONFIG_PREFIX) || !key.includes(":")),
  );
  const [secret] = own.flatMap(([key, value]) => encryptedPaths(value, key));
  if (secret !== undefined) {
    throw new InputError(`${file}: ${secret} is a secret that only Pulumi can decrypt. Use --stack instead of --spec.`);
  }
  const values = new Map<string, string>();
  for (const [key, value] of own) {
    const name = key.startsWith(CONFIG_PREFIX) ? key.slice(CONFIG_PREFIX.length) : key;
    if (values.has(name)) throw new InputError(`${file} has both ${name} and ${CONFIG_PREFIX}${name}. Remove one.`);
    if (name !== "pools" && typeof value === "object") throw new InputError(`${file}: ${key} must be text.`);
    values.set(name, typeof value === "string" ? value : JSON.stringify(value));
  }
  const prefix = own.some(([key]) => key.startsWith(CONFIG_PREFIX)) ? CONFIG_PREFIX : "";
  return { values: Object.fromEntries(values), prefix };
}

/** PowerShell writes UTF-16. */
const decode = (bytes: Buffer): string =>
  new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : "utf-8").decode(bytes);

export async function readText(file: string, cwd: string, what: string): Promise<string> {
  if (file === "-") return readStream(process.stdin);
  const bytes = await readFile(resolve(cwd, file)).catch((error: unknown) => {
    throw new InputError(`Cannot read ${what} ${file}: ${messageOf(error)}.`);
  });
  return decode(bytes);
}

const titleOf = (file: string): string => (file === "-" ? "Standard input" : file);

export const readSpec = async (file: string, cwd: string): Promise<ConfigValues> =>
  parseSpec(await readText(file, cwd, "the spec"), titleOf(file));

/** With its structures as they are. */
export const readDocument = async (file: string, cwd: string): Promise<Record<string, unknown>> =>
  parseDocument(await readText(file, cwd, "the spec"), titleOf(file));
