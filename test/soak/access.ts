import { mkdtemp, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { parse, stringify } from "yaml";
import type { Endpoint } from "../sandbox/cluster/api.ts";
import { writeKubeconfig } from "../sandbox/cluster/credentials.ts";
import type { Sandbox } from "../sandbox/index.ts";
import type { Proxies } from "./proxy.ts";

type Catalog = { type: string; endpoints: { interface: string; url: string }[] }[];

async function catalogOf({ cloud: { credentials } }: Sandbox): Promise<Catalog> {
  const { id, secret } = credentials.applicationCredential;
  const identity = { methods: ["application_credential"], application_credential: { id, secret } };
  const response = await fetch(`${credentials.authUrl}/auth/tokens`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ auth: { identity } }),
  });
  if (!response.ok) throw new Error(`Keystone answered ${response.status} to the request for its catalog.`);
  return ((await response.json()) as { token: { catalog: Catalog } }).token.catalog;
}

async function writeClouds(sandbox: Sandbox, proxies: Proxies, dir: string): Promise<string> {
  const { OS_CLIENT_CONFIG_FILE: direct, OS_CLOUD: name } = sandbox.cloud.env;
  const { clouds } = parse(await readFile(direct, "utf8")) as { clouds: Record<string, { auth: object }> };
  const entry: Record<string, unknown> = { ...clouds[name] };
  for (const { type, endpoints } of await catalogOf(sandbox)) {
    const url = endpoints.find((endpoint) => endpoint.interface === "public")?.url;
    if (url === undefined) continue;
    const proxied = await proxies.add({ service: type, url });
    if (type === "identity") entry.auth = { ...clouds[name]?.auth, auth_url: proxied };
    else entry[`${type.replaceAll("-", "_")}_endpoint_override`] = proxied;
  }
  const file = join(dir, "clouds.yaml");
  await writeFile(file, stringify({ clouds: { [name]: entry } }));
  return file;
}

export interface ApiServer {
  readonly service: "kubernetes" | "management";
  /** The folder with the server's certificate and key. */
  readonly dir: string;
  readonly endpoint: Endpoint;
}

/** Returns the proxy's URL, and the path of a kubeconfig that leads there. */
export async function proxyTo(
  proxies: Proxies,
  { service, dir, endpoint }: ApiServer,
): Promise<{ url: string; kubeconfig: string }> {
  const read = (file: string): Promise<string> => readFile(join(dir, file), "utf8");
  const tls = { ca: endpoint.ca, cert: await read("apiserver.crt"), key: await read("apiserver.key") };
  const url = await proxies.add({ service, url: endpoint.url, tls });
  return { url, kubeconfig: writeKubeconfig(await mkdtemp(join(dir, "proxied-")), "operator", { ...endpoint, url }) };
}

export interface ProxiedAccess {
  readonly apiUrl: string;
  /** The variables that lead the product to the sandbox through the proxies. */
  readonly env: { readonly KUBECONFIG: string; readonly OS_CLIENT_CONFIG_FILE: string };
}

export async function accessThrough(proxies: Proxies, sandbox: Sandbox): Promise<ProxiedAccess> {
  const [dir, endpoint] = [join(sandbox.dir, "kubernetes"), sandbox.cluster.endpointOf("operator")];
  const { url, kubeconfig } = await proxyTo(proxies, { service: "kubernetes", dir, endpoint });
  const clouds = await writeClouds(sandbox, proxies, dirname(kubeconfig));
  return { apiUrl: url, env: { KUBECONFIG: kubeconfig, OS_CLIENT_CONFIG_FILE: clouds } };
}
