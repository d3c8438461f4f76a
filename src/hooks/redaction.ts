/**
 * Decides what a message may show of a hook. The runner does not know which values are secret, so it hides all likely
 * ones.
 */
import { unescape } from "node:querystring";
import type { Env } from "../lib/env.ts";
import { findNameValuePairs, SECRET_NAME, MIN_NAMED_SECRET_LENGTH } from "../lib/secret-masking.ts";
import { base64FormsOf } from "../lib/secret-base64.ts";
import type { BuiltInHook } from "../config/schema/built-in-hooks.ts";
import type { Hook } from "../config/schema/hooks.ts";

/** A value whose name does not mark it as secret must be longer to be masked. */
const MIN_UNNAMED_SECRET_LENGTH = 8;

/** Names a hook without its arguments or its URL's path and query, which often hold tokens. */
export function hookDisplayName({ run, shell, http, job, prometheus, builtIn }: Hook): string {
  if (job) return `with image ${job.image}`;
  if (prometheus) return `on Prometheus ${new URL(prometheus.url).origin}`;
  if (builtIn) return builtInDisplayName(builtIn);
  if (http) return `${http.method} ${new URL(http.url).origin}`;
  if (run) return /^\S*/.exec(run[0] ?? "")?.[0] ?? "";
  const program = /^[\w./-]+(?=\s|;|$)/.exec(shell ?? "")?.[0];
  return program === undefined ? "sh -c" : `sh -c "${program}${program === shell ? "" : " …"}"`;
}

function builtInDisplayName(builtIn: BuiltInHook): string {
  if (builtIn.kind === "pool") return `on Octavia pool ${builtIn.balancer.pool ?? ""}`;
  if (builtIn.kind === "services") return `on Service ${builtIn.balancers.map(({ service }) => service).join(", ")}`;
  return builtIn.kind === "silence" ? `on Alertmanager ${new URL(builtIn.silence.url).origin}` : builtIn.kind;
}

/** The Authorization header for a URL's user and password. */
export function basicAuthOf({ username, password }: URL): string | undefined {
  if (username === "" && password === "") return undefined;
  return `Basic ${Buffer.from(`${unescape(username)}:${unescape(password)}`).toString("base64")}`;
}

export function hookSecretsOf(hook: Hook, env: Env): string[] {
  const endpoint = hook.builtIn?.kind === "silence" ? hook.builtIn.silence : (hook.http ?? hook.prometheus);
  const url = endpoint && new URL(endpoint.url);
  const own = [...Object.entries(hook.env), ...Object.entries(endpoint?.headers ?? {}), ...(url ? partsOf(url) : [])];
  const named = [...own, ...Object.entries(env), ...optionsOf(hook)].filter(([name]) => SECRET_NAME.test(name));
  const formsOf = (entries: [string, string | undefined][], shortest: number): string[] =>
    entries
      .flatMap(([, value = ""]) => [...value.split("\n"), value.replace(/^(Bearer|Basic|Token) +/i, "")])
      .map((form) => form.trim())
      .filter((form) => form.length >= shortest)
      .flatMap((form) => [form, ...base64FormsOf(form)]);
  return [...new Set([...formsOf(named, MIN_NAMED_SECRET_LENGTH), ...formsOf(own, MIN_UNNAMED_SECRET_LENGTH)])];
}

const partsOf = (url: URL): [string, string | undefined][] => [
  ["path", url.pathname],
  ["query", url.search],
  ["password", unescape(url.password)],
  ["authorization", basicAuthOf(url)],
  ...url.searchParams,
];

const optionsOf = ({ job, run = job?.command ?? [], shell }: Hook): [string, string][] =>
  findNameValuePairs(shell ?? run.join(" "));
