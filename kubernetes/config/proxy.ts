/** Chooses a proxy by kubectl's rules. Unlike undici's, they exempt loopback and allow address ranges in NO_PROXY. */
import { BlockList, isIP } from "node:net";
import { type Env, kubeconfigFault } from "./files.ts";

const LOOPBACK = ["localhost", "127.0.0.0/8", "::1"];

export function proxyFor(server: URL, proxyUrl: string | undefined, env: Env): URL | undefined {
  if (proxyUrl !== undefined) return parseProxy(proxyUrl, "proxy-url");
  const read = (name: string): string | undefined => [env[name], env[name.toLowerCase()]].find(Boolean);
  const variable = server.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const proxy = read(variable);
  const exemptions = [
    ...LOOPBACK,
    ...(read("NO_PROXY")
      ?.toLowerCase()
      .split(/[\s,]+/) ?? []),
  ];
  if (proxy === undefined || exemptions.some((entry) => exempts(entry, server))) return undefined;
  return parseProxy(proxy, `the variable ${variable}`);
}

function parseProxy(text: string, source: string): URL {
  const url = URL.parse(text.includes("://") ? text.replace(/^socks5h:/, "socks5:") : `http://${text}`);
  if (url && /^(https?|socks5):$/.test(url.protocol)) return url;
  throw kubeconfigFault(`${source} is not usable. Give an http://, https:// or socks5:// URL.`);
}

const unbracketed = (host: string): string => host.replace(/^\[|\]$/g, "");

function exempts(entry: string, server: URL): boolean {
  if (entry === "*") return true;
  const [, name = entry, port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (port !== undefined && port !== (server.port || (server.protocol === "https:" ? "443" : "80"))) return false;
  const host = unbracketed(server.hostname);
  if (isIP(host)) return covers(unbracketed(name), host);
  const domain = name.replace(/^\*\./, ".");
  return domain.startsWith(".") ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

function covers(range: string, address: string): boolean {
  const [family, most] = isIP(address) === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  const [base = "", bits = String(most)] = range.split("/");
  if (isIP(base) !== isIP(address) || !/^\d+$/.test(bits) || Number(bits) > most) return false;
  const list = new BlockList();
  list.addSubnet(base, Number(bits), family);
  return list.check(address, family);
}
