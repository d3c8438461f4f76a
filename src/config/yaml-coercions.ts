/** Unquoted values that YAML changes, such as the version 1.10. Only a file's own text can show them. */
import { isMap, isScalar, isSeq, type Scalar } from "yaml";
import type { Yaml } from "../lib/yaml.ts";

export type Path = readonly (string | number)[];

export interface Misreading {
  readonly path: Path;
  /** What it becomes. Of a time, the date. */
  readonly reading: string;
  readonly message: string;
}

const NUMBER_KEYS = /^(size|order|retries|weight|min|max|(min|max)[A-Z]\w+|port|\w+Port)$/;
/** Their keys are the user's own, and their values text. */
const TEXT_MAPS = /^(labels|\w+Labels|nodeSelector|metadata|headers|secrets)$/;
/** Kubernetes' own fields, whose types it checks. */
const FRAGMENTS = /^(container|podSpec)$/;
const SECRETS = /^(secrets|headers|kubeconfig)$/;
const MAX_QUOTED_LENGTH = 10;

const has = (path: Path, keys: RegExp): boolean => path.some((key) => keys.test(String(key)));

const wantsNumber = (path: Path): boolean =>
  has(path, FRAGMENTS) || (has(path.slice(-1), NUMBER_KEYS) && !has(path.slice(-2, -1), TEXT_MAPS));

/** Pulumi's YAML is of an older kind, with octal numbers and underscores. */
function olderNumber(written: string): number {
  const [, sign, digits = ""] = /^([-+]?)([\d.][\w.+-]*)$/.exec(written) ?? [];
  const size = Number(digits.replaceAll("_", "").replace(/^0(?=[0-7]+$)/, "0o") || NaN);
  return sign === "-" ? -size : size;
}

function judge({ source = "", value }: Scalar, path: Path, byPulumi: boolean): Omit<Misreading, "path"> | undefined {
  const date = byPulumi ? /^\d{4}-\d\d-\d\d(?=$|[T ]\d\d:\d\d:\d\d)/.exec(source)?.[0] : undefined;
  if (date) return { reading: date, message: "is read as a time, and rewritten. Put it in quotes." };
  const number = olderNumber(source);
  if (!Number.isFinite(number) || String(number) === source || !(byPulumi || typeof value === "number"))
    return undefined;
  const isOctal = /^[-+]?0\d+$/.test(source) && Number(source) !== number;
  if (wantsNumber(path) && !isOctal) return undefined;
  return { reading: String(number), message: describe(source, number, path) };
}

function describe(written: string, number: number, path: Path): string {
  if (written.length > MAX_QUOTED_LENGTH || has(path, SECRETS)) return "is read as a number. Put it in quotes.";
  return wantsNumber(path)
    ? `${written} can be read as the number ${number}. Write it in decimal, with no leading 0.`
    : `${written} is read as the number ${number}. Put it in quotes, or write ${number}.`;
}

/** `byPulumi` says that Pulumi reads the file too. */
export function misreadingsIn({ root }: Yaml, byPulumi: boolean): Misreading[] {
  function below(node: unknown, path: Path): Misreading[] {
    if (isSeq(node)) return node.items.flatMap((item, at) => below(item, [...path, at]));
    if (isMap(node)) {
      return node.items.flatMap(({ key, value }) => {
        const name = isScalar(key) ? (key.source ?? "") : "";
        return below(value, name === "<<" ? path : [...path, name]);
      });
    }
    const found = isScalar(node) && node.type === "PLAIN" && !node.tag ? judge(node, path, byPulumi) : undefined;
    return found ? [{ path, ...found }] : [];
  }
  return below(root, []);
}

/** Where the text is not at hand: the numbers that stand for text, and may have lost a 0. */
export function fractionsIn(value: unknown, path: Path): Path[] {
  if (typeof value === "number") return Number.isInteger(value) || wantsNumber(path) ? [] : [path];
  if (typeof value !== "object" || value === null) return [];
  const entries = Array.isArray(value) ? [...value.entries()] : Object.entries(value);
  return entries.flatMap(([key, item]) => fractionsIn(item, [...path, key]));
}
