/** Keeps credentials out of Pulumi's plain state, whether or not the user has marked them. */
import { secret } from "@pulumi/pulumi";
import { likelySecretsIn } from "../rollout/likely-secrets.ts";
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

/** A command stays readable in a preview, unless it seems to hold a secret. */
const COMMAND_PATHS = [
  ["hooks", "*", "*", "run"],
  ["hooks", "*", "*", "shell"],
  ["hooks", "*", "*", "job"],
];

type Path = readonly string[];

const wordsOf = (value: unknown): string[] => {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value !== null && !isOpaque(value) ? Object.values(value).flatMap(wordsOf) : [];
};

const showsSecret = (command: unknown): boolean => likelySecretsIn(wordsOf(command).join(" ")).length > 0;

function conceal(value: unknown, paths: readonly Path[], isSecret: (value: unknown) => boolean): unknown {
  if (value === undefined || paths.length === 0) return value;
  if (isOpaque(value) || paths.some((path) => path.length === 0)) return isSecret(value) ? secret(value) : value;
  if (typeof value !== "object" || value === null) return value;
  const below = (key: string): Path[] =>
    paths.filter(([head]) => head === "*" || head === key).map((path) => path.slice(1));
  if (Array.isArray(value)) return value.map((item, index) => conceal(item, below(String(index)), isSecret));
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, conceal(item, below(key), isSecret)]));
}

export const withSecretsMarked = (args: object): unknown =>
  conceal(conceal(args, COMMAND_PATHS, showsSecret), SECRET_PATHS, () => true);
