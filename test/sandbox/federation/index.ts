/** Federates the sandbox's real Keystone with a simulated identity provider, through Keystone's own API. */
import { ACCOUNTS } from "../cloud/accounts.ts";
import { serve } from "../cloud/http.ts";
import { IdentityProvider, MAPPED_GROUP, OIDC_ACCOUNTS } from "./identity-provider.ts";

const PROVIDER_ID = "corp";
const PROTOCOL = "openid";

export interface Federation {
  readonly provider: IdentityProvider;
  /** The `auth` section of a clouds.yaml entry, by `auth_type`. */
  readonly logins: Readonly<Record<string, Readonly<Record<string, string>>>>;
  stop(): Promise<void>;
}

async function call(method: string, url: string, body?: object, token = ""): Promise<Response> {
  const headers = { "content-type": "application/json", "x-auth-token": token };
  const response = await fetch(url, { method, headers, body: body ? JSON.stringify(body) : null });
  if (!response.ok) throw new Error(`Keystone refused ${method} ${url}: ${await response.text()}`);
  return response;
}

async function adminToken(authUrl: string): Promise<string> {
  const { username: name, password, projectName } = ACCOUNTS.admin;
  const domain = { id: "default" };
  const identity = { methods: ["password"], password: { user: { name, password, domain } } };
  const auth = { identity, scope: { project: { name: projectName, domain } } };
  return (await call("POST", `${authUrl}/auth/tokens`, { auth })).headers.get("x-subject-token") ?? "";
}

async function register(authUrl: string, issuer: string): Promise<void> {
  const token = await adminToken(authUrl);
  const admin = (method: string, path: string, body?: object): Promise<Response> =>
    call(method, `${authUrl}/${path}`, body, token);
  const created = await admin("POST", "groups", { group: { name: MAPPED_GROUP, domain_id: "default" } });
  const { group } = (await created.json()) as { group: { id: string } };
  const { roles } = (await (await admin("GET", "roles?name=member")).json()) as { roles: [{ id: string }] };
  await admin("PUT", `projects/${ACCOUNTS.member.projectId}/groups/${group.id}/roles/${roles[0].id}`);
  const rule = {
    remote: [{ type: "OIDC-sub" }, { type: "OIDC-groups", any_one_of: [MAPPED_GROUP] }],
    local: [{ user: { name: "{0}" } }, { group: { id: group.id } }],
  };
  await admin("PUT", `OS-FEDERATION/mappings/${PROVIDER_ID}`, { mapping: { rules: [rule] } });
  const provider = `OS-FEDERATION/identity_providers/${PROVIDER_ID}`;
  await admin("PUT", provider, { identity_provider: { enabled: true, remote_ids: [issuer] } });
  await admin("PUT", `${provider}/protocols/${PROTOCOL}`, { protocol: { mapping_id: PROVIDER_ID } });
  const control = new URL("/sandbox/trust_identity_provider", authUrl).href;
  await call("POST", control, { introspection_url: `${issuer}/introspect` });
}

/** Call this once for each Keystone. */
export async function startFederation(authUrl: string): Promise<Federation> {
  const provider = new IdentityProvider();
  const server = await serve({ idp: provider.service });
  const issuer = `${server.url}/idp`;
  try {
    await register(authUrl, issuer);
  } catch (error) {
    await server.stop();
    throw error;
  }
  const oidc = {
    auth_url: authUrl,
    identity_provider: PROVIDER_ID,
    protocol: PROTOCOL,
    discovery_endpoint: `${issuer}/.well-known/openid-configuration`,
    client_id: OIDC_ACCOUNTS.client.id,
    client_secret: OIDC_ACCOUNTS.client.secret,
    project_name: ACCOUNTS.member.projectName,
    project_domain_name: "Default",
  };
  const oauth2 = {
    auth_url: authUrl,
    oauth2_endpoint: `${authUrl}/OS-OAUTH2/token`,
    oauth2_client_id: ACCOUNTS.applicationCredential.id,
    oauth2_client_secret: ACCOUNTS.applicationCredential.secret,
  };
  return {
    provider,
    logins: {
      v3oidcpassword: { ...oidc, ...OIDC_ACCOUNTS.user },
      v3oidcclientcredentials: oidc,
      v3oauth2clientcredential: oauth2,
    },
    stop: () => server.stop(),
  };
}
