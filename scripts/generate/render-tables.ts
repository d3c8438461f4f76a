/** Fills the tables of keys in the manual. Each stands between `<!-- keys: Rollout -->` and `<!-- end of keys -->`. */
import { type ConfigKey, type ObjectType, objectTypeIn, objectTypesIn, ownKeysOf } from "./describe-schema.ts";

const TABLE = /(<!-- keys: (\w+) -->)[^]*?(<!-- end of keys -->)/g;

function defaultCell({ required, defaultText, defaultValue }: ConfigKey): string {
  if (required) return "required";
  if (defaultText !== undefined || defaultValue === undefined) return defaultText ?? "";
  return `\`${typeof defaultValue === "string" ? defaultValue : JSON.stringify(defaultValue)}\``;
}

function renderTable(keys: readonly ConfigKey[]): string {
  const columns: (readonly [title: string, cell: (key: ConfigKey) => string])[] = [
    ["Key", ({ name }) => `\`${name}\``],
    ["Default", defaultCell],
    ["Meaning", ({ description }) => description],
    ["Replaces servers", ({ replacesServers }) => (replacesServers ? "yes" : "")],
  ];
  const filled = columns.filter(([, cell]) => keys.some((key) => cell(key) !== ""));
  const rows = [
    filled.map(([title]) => title),
    filled.map(() => "---"),
    ...keys.map((key) => filled.map(([, cell]) => cell(key).replaceAll("|", "\\|"))),
  ];
  return rows.map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

/** An object that has no table of its own is listed under its key, as `etcd.port`, so that no key is left out. */
export function fillTables(pages: ReadonlyMap<string, string>, roots: readonly ObjectType[]): Map<string, string> {
  const all = new Map(roots.flatMap((root) => [...objectTypesIn(root)]));
  const tabled = new Set([...pages.values()].flatMap((text) => [...text.matchAll(TABLE)].map(([, , name]) => name)));
  const missing = roots.find(({ name }) => !tabled.has(name));
  if (missing) throw new Error(`No page has the marker <!-- keys: ${missing.name} -->.`);

  const rowsOf = (type: ObjectType, prefix: string): ConfigKey[] =>
    (tabled.has(type.extends ?? "") ? ownKeysOf(type, all) : type.keys).flatMap((key) => {
      const row = { ...key, name: prefix + key.name };
      const child = objectTypeIn(key.type);
      if (!child || tabled.has(child.name)) return [row];
      return [row, ...rowsOf(child, `${row.name}${key.type.kind === "list" ? "[]" : ""}.`)];
    });

  const fill = (_match: string, start: string, name: string, end: string): string => {
    const type = all.get(name);
    if (!type) throw new Error(`The marker ${start} names no type. The types are ${[...all.keys()].join(", ")}.`);
    return [start, renderTable(rowsOf(type, "")), end].join("\n\n");
  };
  return new Map([...pages].map(([path, text]) => [path, text.replace(TABLE, fill)]));
}
