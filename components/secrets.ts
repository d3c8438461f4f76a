/** Keeps credentials out of Pulumi's plain state, whether or not the user has marked them. */
import { secret } from "@pulumi/pulumi";
import { isOpaque } from "./outputs.ts";

/** Paths into a pool's arguments. "*" is any key or index. */
const SECRET_PATHS = [
  ["nova", "userData"],
  ["nova", "secrets"],
  ["controlPlane", "etcd", "key"],
  ["hooks", "*", "*", "env"],
  ["hooks", "*", "*", "url"],
  ["hooks", "*", "*", "headers"],
  ["hooks", "*", "*", "http"],
  ["hooks", "*", "*", "prometheus"],
];

function conceal(value: unknown, paths: readonly (readonly string[])[]): unknown {
  if (value === undefined || paths.length === 0) return value;
  if (isOpaque(value) || paths.some((path) => path.length === 0)) return secret(value);
  if (typeof value !== "object" || value === null) return value;
  const below = (key: string): string[][] =>
    paths.filter(([head]) => head === "*" || head === key).map((path) => path.slice(1));
  if (Array.isArray(value)) return value.map((item, index) => conceal(item, below(String(index))));
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, conceal(item, below(key))]));
}

export const withSecretsMarked = (args: object): unknown => conceal(args, SECRET_PATHS);
