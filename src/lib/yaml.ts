/**
 * Parses YAML and JSON within the documented limits. No message quotes the text, which may hold a secret.
 *
 * The parser is js-yaml because it stops at a nesting limit. The `yaml` package, which writes our YAML, has no such
 * limit, and needs 9 s and 1 GB to refuse 2 MB of brackets. Version 5 of js-yaml will not do, because it refuses a
 * closing bracket that is indented no further than its key, which hand-written files often have.
 */
import { CORE_SCHEMA, FAILSAFE_SCHEMA, loadAll, Type, types, YAMLException } from "js-yaml";
import { formatMiB, MAX_EXPANDED, MAX_FILE_BYTES, MAX_NESTING } from "./limits.ts";

// @types/js-yaml lacks these parts of the library.
declare module "js-yaml" {
  export const types: Readonly<Record<"merge" | "null", Type>>;
  interface LoadOptions {
    maxDepth?: number;
    maxTotalMergeKeys?: number;
  }
}

/** The message continues a sentence that starts with the file's name. */
export class YamlError extends Error {}

export interface YamlOptions {
  /** Every scalar but null stays text, so that a password such as 0123 is read as written. */
  readonly asText?: boolean;
  /** Reads a file as other tools do: the last value of a repeated key counts, and only the first document is used. */
  readonly lenient?: boolean;
}

export interface ParsedYaml {
  readonly value: unknown;
  readonly text: string;
}

/** These types ignore the tags of other tools, such as Ansible's `!vault`. */
const OTHER_TAGS = (["scalar", "sequence", "mapping"] as const).map((kind) => new Type("", { kind, multi: true }));
/** The library would also read `0b1` and `-0x1F` as integers, but they are text in YAML 1.2. */
const INTEGER = new Type("tag:yaml.org,2002:int", {
  kind: "scalar",
  resolve: (source: string) => /^([-+]?\d+|0o[0-7]+|0x[\da-fA-F]+)$/.test(source),
  construct: Number,
});
const TYPED_SCHEMA = CORE_SCHEMA.extend({ implicit: [INTEGER, types.merge], explicit: OTHER_TAGS });
const TEXT_SCHEMA = FAILSAFE_SCHEMA.extend({ implicit: [types.null, types.merge], explicit: OTHER_TAGS });

const TOO_DEEP = `is nested more than ${MAX_NESTING} levels deep. Flatten it.`;
const TOO_MANY_VALUES =
  `has more than ${MAX_EXPANDED.values} values or ${formatMiB(MAX_EXPANDED.bytes)} with its aliases written out. ` +
  "Look for aliases of aliases.";

export function parseYaml(text: string, { asText = false, lenient = false }: YamlOptions = {}): ParsedYaml {
  if (Buffer.byteLength(text) > MAX_FILE_BYTES) throw new YamlError(`is larger than ${formatMiB(MAX_FILE_BYTES)}.`);
  let documents: unknown[];
  try {
    documents = loadAll(text, null, {
      schema: asText ? TEXT_SCHEMA : TYPED_SCHEMA,
      json: lenient,
      // The library counts levels in its own way, so `checkValue` enforces the exact limit.
      maxDepth: 2 * MAX_NESTING,
      maxTotalMergeKeys: MAX_EXPANDED.values,
    });
  } catch (error) {
    throw new YamlError(error instanceof YAMLException ? describeSyntaxError(error, text) : "is not valid YAML.");
  }
  const [value = null, ...others] = documents;
  if (!lenient && others.some((other) => other !== null)) {
    throw new YamlError('holds several documents. Remove the "---" between them.');
  }
  checkValue(value, text);
  return { value, text };
}

/** The library's errors have no code, and their text can quote the file, so it only selects one of our messages. */
function describeSyntaxError({ reason, mark }: YAMLException, text: string): string {
  const line = mark.line + 1;
  const invalid = `is not valid YAML at line ${line}.`;
  if (reason.includes("maxDepth")) return TOO_DEEP;
  if (reason.includes("maxTotalMergeKeys")) return TOO_MANY_VALUES;
  if (reason.startsWith("null byte")) return notUtf8(line);
  if (reason.startsWith("duplicated mapping key")) return `repeats a key at line ${line}. Keep one of the two.`;
  if (reason.startsWith("tab characters")) return `${invalid} Indent it with spaces, not tabs.`;
  if (reason.startsWith("cannot merge")) return `${invalid} Follow each "<<" with a map, or an alias of one.`;
  if (/non-printable|expected valid JSON character/.test(reason)) {
    return `has a control character. Write it as an escape in double quotes, such as "\\e".`;
  }
  return noBreakSpaceIn(text) ?? `${invalid} Correct it; a value with special characters needs quotes.`;
}

const lineAt = (text: string, index: number): number => text.slice(0, index).split(/\r\n?|\n/).length;

/** Text that is copied from a web page has no-break spaces, which look like YAML's spaces but are not. */
function noBreakSpaceIn(text: string): string | undefined {
  const index = text.search(/^[ -]*\u00a0|:\u00a0/m);
  return index < 0 ? undefined : `has a no-break space at line ${lineAt(text, index)}. Type a plain space.`;
}

const notUtf8 = (line: number): string => `is not UTF-8 at line ${line}. Save it as UTF-8.`;

/** A decoder puts this character in the place of a byte that is not valid in the file's encoding. */
const REPLACEMENT_CHARACTER = "\uFFFD";

/**
 * Refuses a value that is too large or too deep, or damaged in decoding or copying. All aliases of an anchor share one
 * object, which the library does not count again, so 50 lines of `&b [*a, *a]` can stand for 2^50 values.
 */
function checkValue(root: unknown, text: string): void {
  const noBreakSpace = noBreakSpaceIn(text);
  let [values, bytes] = [0, 0];
  function visit(value: unknown, depth: number): void {
    values += 1;
    bytes += typeof value === "string" ? value.length : 0;
    if (values > MAX_EXPANDED.values || bytes > MAX_EXPANDED.bytes) throw new YamlError(TOO_MANY_VALUES);
    if (typeof value === "string" && value.includes(REPLACEMENT_CHARACTER)) {
      throw new YamlError(notUtf8(lineAt(text, text.indexOf(REPLACEMENT_CHARACTER))));
    }
    if (typeof value !== "object" || value === null) return;
    if (depth > MAX_NESTING) throw new YamlError(TOO_DEEP);
    if (noBreakSpace && Object.keys(value).some((key) => key.startsWith("\u00a0"))) throw new YamlError(noBreakSpace);
    for (const child of Array.isArray(value) ? value : Object.entries(value).flat()) visit(child, depth + 1);
  }
  visit(root, 1);
}
