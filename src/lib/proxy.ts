/** Reads the proxy variables. undici can read them too, but it does not allow address ranges in no_proxy. */
import { BlockList, isIP } from "node:net";
import type { Env } from "./env.ts";

/**
 * Chooses a proxy as curl and OpenStack's clients do: lower-case variables come first, and https never uses http_proxy.
 * `uri` may be malformed, so the name of the `variable` is returned for the error message.
 */
export function proxyFromVariables(url: URL, env: Env): { uri: string; variable: string } | undefined {
  const read = (name: string): string => env[name] ?? env[name.toUpperCase()] ?? "";
  const variable = [url.protocol === "https:" ? "https_proxy" : "http_proxy", "all_proxy"].find(read);
  const exemptions = parseNoProxy(read("no_proxy")).map((entry) => entry.replace(/^\*?\./, ""));
  if (variable === undefined || exemptions.some((entry) => matchesNoProxyEntry(entry, url))) return undefined;
  return { uri: proxyUri(read(variable)), variable };
}

/**
 * A proxy may be given without a scheme. socks5h becomes socks5, because undici always lets a SOCKS proxy resolve host
 * names.
 */
export const proxyUri = (text: string): string =>
  text.includes("://") ? text.replace(/^socks5h:/, "socks5:") : `http://${text}`;

export const isProxyUri = (uri: string): boolean => /^(https?|socks5):$/.test(URL.parse(uri)?.protocol ?? "");

export const parseNoProxy = (noProxy: string): string[] => noProxy.toLowerCase().match(/[^\s,]+/g) ?? [];

const unbracketed = (host: string): string => host.replace(/^\[|\]$/g, "");

/** An entry that starts with a dot exempts only the names below it. */
export function matchesNoProxyEntry(entry: string, server: URL): boolean {
  if (entry === "*") return true;
  const [, name = entry, port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (port !== undefined && port !== (server.port || (server.protocol === "https:" ? "443" : "80"))) return false;
  const host = unbracketed(server.hostname);
  if (isIP(host)) return cidrContains(unbracketed(name), host);
  const domain = name.replace(/^\*\./, ".");
  return domain.startsWith(".") ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

function cidrContains(range: string, address: string): boolean {
  const [family, most] = isIP(address) === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  const [base = "", bits = String(most)] = range.split("/");
  if (isIP(base) !== isIP(address) || !/^\d+$/.test(bits) || Number(bits) > most) return false;
  const list = new BlockList();
  list.addSubnet(base, Number(bits), family);
  return list.check(address, family);
}
