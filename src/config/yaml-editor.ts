/** Changes single keys in the text of a YAML or JSON file, and leaves every other byte as it is. */
import { isDeepStrictEqual } from "node:util";
import { isMap, isScalar, type Pair, type ParsedNode, parseDocument, stringify, type YAMLMap } from "yaml";
import { parseJson } from "../lib/bytes.ts";
import { parseYaml } from "../lib/yaml.ts";
import { type ConfigEdit, withEdits } from "./config-edits.ts";

type Entry = Pair<ParsedNode, ParsedNode | null>;
type Mapping = YAMLMap.Parsed;

const splice = (text: string, from: number, to: number, insert: string): string =>
  text.slice(0, from) + insert + text.slice(to);

const lineStart = (text: string, at: number): number => text.lastIndexOf("\n", at - 1) + 1;
const lineEnd = (text: string, at: number): number => at + text.slice(at).search(/\r?\n|$/);
const newlineOf = (text: string): string => (text.includes("\r\n") ? "\r\n" : "\n");
const indentOf = (text: string, { key }: Entry): string => " ".repeat(key.range[0] - lineStart(text, key.range[0]));

/** A block's range takes in the line break, and may take in comments, after its last value. */
function endOf(text: string, { key, value }: Entry): number {
  const last = isMap(value) && !value.flow ? value.items.at(-1) : undefined;
  return last ? endOf(text, last) : text.slice(0, (value ?? key).range[1]).trimEnd().length;
}

/** Pulumi reads YAML 1.1, in which more words need quotes. What is valid JSON is valid in brackets too. */
function render(value: unknown, { flow }: Mapping): string {
  if (flow) return JSON.stringify(value);
  return stringify(value, { compat: "yaml-1.1", lineWidth: 0, blockQuote: false }).trimEnd();
}

function renderEntry(text: string, map: Mapping, sibling: Entry, [key, value]: [string, unknown]): string {
  if (map.flow) return `${render(key, map)}: ${render(value, map)}`;
  return render({ [key]: value }, map).replaceAll("\n", newlineOf(text) + indentOf(text, sibling));
}

function addEntry(text: string, map: Mapping, added: [string, unknown]): string {
  const last = map.items.at(-1);
  if (!last) return splice(text, map.range[0], map.range[1], JSON.stringify(Object.fromEntries([added])));
  const entry = renderEntry(text, map, last, added);
  const end = map.flow ? endOf(text, last) : lineEnd(text, endOf(text, last));
  return splice(text, end, end, map.flow ? `, ${entry}` : newlineOf(text) + indentOf(text, last) + entry);
}

function removeEntry(text: string, map: Mapping, entry: Entry): string {
  const [start, end] = [entry.key.range[0], endOf(text, entry)];
  if (!map.flow) return splice(text, lineStart(text, start) - newlineOf(text).length, lineEnd(text, end), "");
  const index = map.items.indexOf(entry);
  const [before, after] = [map.items[index - 1], map.items[index + 1]];
  return before ? splice(text, endOf(text, before), end, "") : splice(text, start, after?.key.range[0] ?? end, "");
}

function replaceValue(text: string, map: Mapping, entry: Entry, [key, value]: [string, unknown]): string {
  if (isScalar(entry.value) && entry.value.source !== "" && typeof value !== "object")
    return splice(text, entry.value.range[0], endOf(text, entry), render(value, map));
  return splice(text, entry.key.range[0], endOf(text, entry), renderEntry(text, map, entry, [key, value]));
}

const entryOf = (map: Mapping, key: string | undefined): Entry | undefined =>
  map.items.find((item) => isScalar(item.key) && item.key.source === key);

/** A block with no entry would read as null, so it becomes a pair of braces. */
const losesLastEntry = (map: Mapping, { path, value }: ConfigEdit): boolean =>
  !map.flow && map.items.length === 1 && path.length === 1 && value === undefined && !!entryOf(map, path[0]);

function editMap(text: string, map: Mapping, { path: [key = "", ...path], value }: ConfigEdit): string {
  const entry = entryOf(map, key);
  const below = { path, value };
  if (!entry) return value === undefined ? text : addEntry(text, map, [key, withEdits({}, [below])]);
  if (path.length === 0 && value === undefined) return removeEntry(text, map, entry);
  if (path.length > 0 && isMap(entry.value) && !losesLastEntry(entry.value, below))
    return editMap(text, entry.value, below);
  return replaceValue(text, map, entry, [key, withEdits({}, [below])]);
}

function editOnce(text: string, edit: ConfigEdit): string {
  const { contents } = parseDocument(text);
  return isMap(contents) ? editMap(text, contents, edit) : text;
}

/**
 * Returns undefined unless the new text reads as the old one with exactly these edits. It does not if a key comes from
 * an anchor, or if other keys share it through one.
 */
export function editYaml(text: string, edits: readonly ConfigEdit[]): string | undefined {
  try {
    const wanted = withEdits(parseYaml(text).value, edits);
    const edited = edits.reduce(editOnce, text);
    const read = parseJson(text) === undefined ? parseYaml(edited).value : parseJson(edited);
    return isDeepStrictEqual(read, JSON.parse(JSON.stringify(wanted))) ? edited : undefined;
  } catch {
    // An edit has removed an anchor that is still in use.
    return undefined;
  }
}
