/** Accounts that have the rights which the docs list for planning or for applying, and no others. */
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { parseAllDocuments } from "yaml";
import { ACCOUNTS } from "../sandbox/cloud/accounts.ts";
import type { Api } from "../sandbox/cluster/index.ts";
import type { Sandbox } from "../sandbox/index.ts";
import { until } from "../sandbox/until.ts";

export type Purpose = "plan" | "apply";

export const USERS = { plan: "guest-2", apply: "guest-1" } as const;

const page = (name: string): string => readFileSync(new URL(`../../docs/${name}.md`, import.meta.url), "utf8");

export const rolesTo = (purpose: Purpose | "join" | "promote", listedIn = "reference/kubernetes") =>
  parseAllDocuments(new RegExp(`### To ${purpose}\n.*?\`\`\`yaml\n(.*?)\`\`\``, "s").exec(page(listedIn))[1]).map(
    (document) => document.toJS(),
  );

export async function may(api: Api, user: string, resourceAttributes: object): Promise<boolean> {
  const path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
  return (await api.request("POST", path, { spec: { user, resourceAttributes } })).status.allowed;
}

/** Resolves once the API server goes by them. */
export async function bindRoles(api: Api, purpose: Purpose, roles = rolesTo(purpose)): Promise<void> {
  const user = USERS[purpose];
  for (const role of roles) {
    const { kind, metadata, rules } = role;
    const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind, name: metadata.name };
    await api.apply(role);
    const binding = { ...metadata, name: `${metadata.name}-${user}` };
    await api.apply({ kind: `${kind}Binding`, metadata: binding, roleRef, subjects: [{ kind: "User", name: user }] });
    const [{ apiGroups, resources, verbs, resourceNames }] = rules;
    const [group, resource, verb] = [apiGroups[0], resources[0], verbs[0]];
    const first = { namespace: metadata.namespace, group, resource, verb, name: resourceNames?.[0] };
    await until(`${kind} ${metadata.name} to apply`, () => may(api, user, first));
  }
}

async function keystoneAdmin(authUrl: string) {
  const send = async (method: string, path: string, body?: object, token = "") => {
    const headers = { "content-type": "application/json", "x-auth-token": token };
    const reply = await fetch(`${authUrl}/${path}`, { method, headers, body: JSON.stringify(body) });
    const text = await reply.text();
    assert.ok(reply.ok, text);
    return JSON.parse(text || "{}");
  };
  const { username: name, password, projectName } = ACCOUNTS.admin;
  const domain = { id: "default" };
  const identity = { methods: ["password"], password: { user: { name, password, domain } } };
  const auth = { identity, scope: { project: { name: projectName, domain } } };
  const login = await fetch(`${authUrl}/auth/tokens`, {
    ...{ method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify({ auth }) },
  });
  return (method: string, path: string, body?: object) =>
    send(method, path, body, login.headers.get("x-subject-token"));
}

/** A new Keystone user, as the variables that log it in. */
export async function cloudAccount({ cloud }: Sandbox, purpose: Purpose) {
  const { authUrl, projectId, region } = cloud.credentials;
  const [, roleName] = new RegExp(`^\\| ${purpose} +\\| \`(\\w+)\``, "im").exec(page("reference/openstack"));
  const call = await keystoneAdmin(authUrl);
  const [name, password] = [`${purpose}-${randomUUID()}`, `canary-password-${randomUUID()}`];
  const { user } = await call("POST", "users", { user: { name, password, domain_id: "default" } });
  const { roles } = await call("GET", `roles?name=${roleName}`);
  await call("PUT", `projects/${projectId}/users/${user.id}/roles/${roles[0].id}`);
  return {
    ...{ OS_CLOUD: undefined, OS_CLIENT_CONFIG_FILE: undefined, OS_AUTH_URL: authUrl, OS_REGION_NAME: region },
    ...{ OS_USER_ID: user.id, OS_PASSWORD: password, OS_PROJECT_ID: projectId },
  };
}

/** The environment of somebody who may do just this. A new scenario takes the Kubernetes roles away again. */
export async function accountTo(sandbox: Sandbox, purpose: Purpose) {
  const [login] = await Promise.all([cloudAccount(sandbox, purpose), bindRoles(sandbox.cluster.api, purpose)]);
  return { ...login, KUBECONFIG: sandbox.cluster.kubeconfigOf(USERS[purpose]) };
}
