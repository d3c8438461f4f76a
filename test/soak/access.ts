import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { parse, stringify } from "yaml";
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

/** The variables that lead the product to the sandbox through the proxies. */
export async function accessThrough(proxies: Proxies, sandbox: Sandbox): Promise<Record<string, string>> {
  const dir = join(sandbox.dir, "proxied");
  await mkdir(dir);
  const endpoint = sandbox.cluster.endpointOf("operator");
  const read = (file: string): Promise<string> => readFile(join(sandbox.dir, "kubernetes", file), "utf8");
  const tls = { ca: endpoint.ca, cert: await read("apiserver.crt"), key: await read("apiserver.key") };
  const url = await proxies.add({ service: "kubernetes", url: endpoint.url, tls });
  return {
    KUBECONFIG: writeKubeconfig(dir, "operator", { ...endpoint, url }),
    OS_CLIENT_CONFIG_FILE: await writeClouds(sandbox, proxies, dir),
  };
}
