/** Chooses a proxy by kubectl's rules. Unlike curl's, they exempt loopback and put upper case first. */
import type { Env } from "../../../lib/env.ts";
import { parseNoProxy, matchesNoProxyEntry, isProxyUri, proxyUri } from "../../../lib/proxy.ts";
import { kubeconfigError } from "./load.ts";

const LOOPBACK = ["localhost", "127.0.0.0/8", "::1"];

export function proxyFor(server: URL, proxyUrl: string | undefined, env: Env): URL | undefined {
  if (proxyUrl !== undefined) return parseProxy(proxyUrl, "proxy-url");
  const read = (name: string): string | undefined => [env[name], env[name.toLowerCase()]].find(Boolean);
  const variable = server.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const proxy = read(variable);
  const exemptions = [...LOOPBACK, ...parseNoProxy(read("NO_PROXY") ?? "")];
  if (proxy === undefined || exemptions.some((entry) => matchesNoProxyEntry(entry, server))) return undefined;
  return parseProxy(proxy, `the variable ${variable}`);
}

function parseProxy(text: string, source: string): URL {
  if (isProxyUri(proxyUri(text))) return new URL(proxyUri(text));
  throw kubeconfigError(
    `${source} is not usable. Give an http://, https:// or socks5:// URL.`,
    "KubernetesUnreachable",
  );
}
