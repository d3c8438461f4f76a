import { join } from "node:path";
import { ACCOUNTS } from "../cloud/accounts.ts";
import { type PythonService, startService } from "../cloud/python.ts";
import { freePort } from "../daemon.ts";
import type { Sandbox } from "../index.ts";

interface Login {
  readonly username: string;
  readonly password: string;
  readonly projectName: string;
}

async function send<T>(token: string, method: string, url: string, body?: object): Promise<T> {
  const headers = { "x-auth-token": token, "content-type": "application/json", accept: "application/json" };
  const response = await fetch(url, { method, headers, body: body && JSON.stringify(body) });
  const text = await response.text();
  if (!response.ok) throw new Error(`${method} ${url} was answered with ${response.status}: ${text}`);
  return (text.startsWith("{") ? JSON.parse(text) : undefined) as T;
}

async function logIn(authUrl: string, { username, password, projectName }: Login): Promise<string> {
  const domain = { id: "default" };
  const identity = { methods: ["password"], password: { user: { name: username, password, domain } } };
  const response = await fetch(`${authUrl}/auth/tokens`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ auth: { identity, scope: { project: { name: projectName, domain } } } }),
  });
  const token = response.headers.get("x-subject-token");
  if (token === null) throw new Error(`Keystone refused ${username}: ${await response.text()}`);
  return token;
}

/** Heat makes a user for each server that polls it, in a domain of its own. Returns the domain's id. */
async function addStackDomain(authUrl: string, token: string): Promise<string> {
  const create = async (kind: string, fields: object): Promise<string> => {
    const reply = await send<Record<string, { id: string }>>(token, "POST", `${authUrl}/${kind}s`, { [kind]: fields });
    return reply[kind]?.id ?? "";
  };
  const domain = await create("domain", { name: "heat" });
  const user = await create("user", {
    name: ACCOUNTS.admin.username,
    password: ACCOUNTS.admin.password,
    domain_id: domain,
  });
  await create("role", { name: "heat_stack_user" });
  const { roles } = await send<{ roles: [{ id: string }] }>(token, "GET", `${authUrl}/roles?name=admin`);
  await send(token, "PUT", `${authUrl}/domains/${domain}/users/${user}/roles/${roles[0].id}`);
  return domain;
}

async function addToCatalog(authUrl: string, token: string, url: string): Promise<void> {
  const { service } = await send<{ service: { id: string } }>(token, "POST", `${authUrl}/services`, {
    service: { type: "orchestration", name: "heat" },
  });
  const endpoint = { service_id: service.id, interface: "public", region_id: ACCOUNTS.region, url };
  await send(token, "POST", `${authUrl}/endpoints`, { endpoint });
}

/** The real Heat. Its OS::Nova::Server makes the sandbox's servers, through the simulated Nova. */
export class Heat {
  readonly #service: PythonService;
  readonly #url: string;
  readonly #token: string;

  constructor(service: PythonService, url: string, token: string) {
    this.#service = service;
    this.#url = url;
    this.#token = token;
  }

  /** Calls Heat's API as the project's member. */
  call<T>(method: string, path: string, body?: object): Promise<T> {
    return send(this.#token, method, `${this.#url}/${path}`, body);
  }

  stop(): Promise<void> {
    return this.#service.stop();
  }
}

/** Adds Heat to a running sandbox. Magnum keeps to its simulated one. The log is `heat/log` under `sandbox.dir`. */
export async function startHeat({ dir, cloud }: Pick<Sandbox, "dir" | "cloud">): Promise<Heat> {
  const { authUrl } = cloud.credentials;
  const port = await freePort();
  const url = `http://127.0.0.1:${port}/v1/${ACCOUNTS.member.projectId}`;
  const adminToken = await logIn(authUrl, ACCOUNTS.admin);
  await addToCatalog(authUrl, adminToken, url);
  const domainId = await addStackDomain(authUrl, adminToken);
  const token = await logIn(authUrl, ACCOUNTS.member);
  const settings = { dir: join(dir, "heat"), port, authUrl, domainId, admin: ACCOUNTS.admin };
  const service = await startService("run_heat.py", settings);
  return new Heat(service, url, token);
}
