/** Finds the unquoted values that YAML changes, such as the version 1.10. Only a file's own text can show them. */
import { isMap, isScalar, isSeq, parseDocument, type Scalar } from "yaml";
import type { ParsedYaml } from "../lib/yaml.ts";
import { SECRET_ACCESS_KEYS } from "./schema/access.ts";

export type YamlPath = readonly (string | number)[];

export interface YamlCoercion {
  readonly path: YamlPath;
  /** This is the value after the change. For a time, it is only the date. */
  readonly coercedValue: string;
  readonly message: string;
}

const NUMBER_KEYS = /^(size|order|retries|weight|min|max|(min|max)[A-Z]\w+|port|\w+Port)$/;
/** The user chooses the keys of these maps, and their values are text. */
const TEXT_MAPS = /^(labels|\w+Labels|nodeSelector|metadata|headers|secrets)$/;
/** These hold Kubernetes' own fields, whose types the API server checks. */
const KUBERNETES_FIELDS = /^(container|podSpec)$/;
const SECRETS = new RegExp(`^(${["secrets", "headers", ...SECRET_ACCESS_KEYS].join("|")})$`);
const MAX_QUOTED_LENGTH = 10;

const hasKeyMatching = (path: YamlPath, keys: RegExp): boolean => path.some((key) => keys.test(String(key)));

const wantsNumber = (path: YamlPath): boolean =>
  hasKeyMatching(path, KUBERNETES_FIELDS) ||
  (hasKeyMatching(path.slice(-1), NUMBER_KEYS) && !hasKeyMatching(path.slice(-2, -1), TEXT_MAPS));

/** Pulumi reads numbers as YAML 1.1 does, with octal numbers and underscores. */
function parseYaml11Number(written: string): number {
  const [, sign, digits = ""] = /^([-+]?)([\d.][\w.+-]*)$/.exec(written) ?? [];
  const size = Number(digits.replaceAll("_", "").replace(/^0(?=[0-7]+$)/, "0o") || NaN);
  return sign === "-" ? -size : size;
}

function coercionOf(
  { source = "", value }: Scalar,
  path: YamlPath,
  byPulumi: boolean,
): Omit<YamlCoercion, "path"> | undefined {
  const date = byPulumi ? /^\d{4}-\d\d-\d\d(?=$|[T ]\d\d:\d\d:\d\d)/.exec(source)?.[0] : undefined;
  if (date) return { coercedValue: date, message: "is read as a time, and rewritten. Put it in quotes." };
  const number = parseYaml11Number(source);
  if (!Number.isFinite(number) || String(number) === source || !(byPulumi || typeof value === "number"))
    return undefined;
  const isOctal = /^[-+]?0\d+$/.test(source) && Number(source) !== number;
  if (wantsNumber(path) && !isOctal) return undefined;
  return { coercedValue: String(number), message: describe(source, number, path) };
}

function describe(written: string, number: number, path: YamlPath): string {
  if (written.length > MAX_QUOTED_LENGTH || hasKeyMatching(path, SECRETS))
    return "is read as a number. Put it in quotes.";
  return wantsNumber(path)
    ? `${written} can be read as the number ${number}. Write it in decimal, with no leading 0.`
    : `${written} is read as the number ${number}. Put it in quotes, or write ${number}.`;
}

/** `byPulumi` says that Pulumi reads the file too. */
export function findYamlCoercions({ text }: ParsedYaml, byPulumi: boolean): YamlCoercion[] {
  function visit(node: unknown, path: YamlPath): YamlCoercion[] {
    if (isSeq(node)) return node.items.flatMap((item, at) => visit(item, [...path, at]));
    if (isMap(node)) {
      return node.items.flatMap(({ key, value }) => {
        const name = isScalar(key) ? (key.source ?? "") : "";
        return visit(value, name === "<<" ? path : [...path, name]);
      });
    }
    const found = isScalar(node) && node.type === "PLAIN" && !node.tag ? coercionOf(node, path, byPulumi) : undefined;
    return found ? [{ path, ...found }] : [];
  }
  // Only the `yaml` package gives a syntax tree. It does not take a lone CR for a line end.
  const { contents } = parseDocument(text.replace(/\r\n?/g, "\n"), { uniqueKeys: false, logLevel: "silent" });
  return visit(contents, []);
}

/** Finds numbers that stand for text and may have lost a trailing 0. It is for when the file's text is not at hand. */
export function findFractionalNumbers(value: unknown, path: YamlPath): YamlPath[] {
  if (typeof value === "number") return Number.isInteger(value) || wantsNumber(path) ? [] : [path];
  if (typeof value !== "object" || value === null) return [];
  const entries = Array.isArray(value) ? [...value.entries()] : Object.entries(value);
  return entries.flatMap(([key, item]) => findFractionalNumbers(item, [...path, key]));
}
