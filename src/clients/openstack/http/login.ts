/** Gets a token for the project from Keystone, by each way of logging in. */
import { z } from "zod";
import { RolloutError } from "../../../lib/errors.ts";
import type { Credentials } from "../auth/credentials.ts";
import type { OidcLogin } from "../auth/login-settings.ts";
import type { Project } from "./endpoints.ts";
import { type LoginContext, sendLoginRequest } from "./login-request.ts";
import { fetchKeystoneAccessToken, fetchOidcToken } from "./oauth.ts";
import { parseReply, type Reply } from "./reply.ts";
import type { HttpRequest, Transport } from "./transport.ts";

export interface IssuedToken {
  /** These headers authenticate a request to a service. */
  readonly headers: Readonly<Record<string, string>>;
  readonly lifetimeMs: number;
  readonly project: Project;
  /** The user's roles in the project. */
  readonly roles: readonly string[];
}

const endpoint = z.object({ interface: z.string(), url: z.string(), region: z.string().nullish() });
const loginReply = z.object({
  token: z.object({
    issued_at: z.string(),
    expires_at: z.string(),
    project: z.object({ id: z.string() }),
    roles: z.array(z.object({ name: z.string().default("") })).default([]),
    catalog: z.array(z.object({ type: z.string(), endpoints: z.array(endpoint) })).default([]),
  }),
});

/** What the user should check when Keystone refuses to issue the project's token. */
const CHECKS: Record<Credentials["method"], string> = {
  password: "the user name, the password, the project and their domains",
  "application credential": "the credential's id and secret, and that it has not expired or been deleted",
  "OAuth 2.0 client credential":
    "oauth2_client_id and oauth2_client_secret, and that their application credential has not expired or been deleted",
  "OpenID Connect login": "the project and its domain, and that Keystone's mapping gives this user a role in it",
};

export async function logIn(credentials: Credentials, transport: Transport): Promise<IssuedToken> {
  const context = { credentials, transport };
  if (credentials.method === "OpenID Connect login") {
    const id = await fetchFederatedToken(context, credentials);
    const auth = { identity: { methods: ["token"], token: { id } }, scope: { project: credentials.project } };
    return fetchProjectToken(context, auth, { headers: { "x-auth-token": id } });
  }
  if (credentials.method !== "OAuth 2.0 client credential")
    return fetchProjectToken(context, credentials.auth, { followsRedirects: true });
  // A service reads one header or the other, depending on its middleware, and only the first reply has the catalog.
  const token = await fetchProjectToken(context, credentials.auth, {});
  const access = await fetchKeystoneAccessToken(context, credentials.tokenEndpoint, credentials.client);
  return {
    ...token,
    headers: { ...token.headers, authorization: `Bearer ${access.access_token}` },
    lifetimeMs: Math.min(token.lifetimeMs, (access.expires_in ?? Infinity) * 1000),
  };
}

function fetchProjectToken(
  context: LoginContext,
  auth: object,
  options: Pick<HttpRequest, "headers" | "followsRedirects">,
): Promise<IssuedToken> {
  const { authUrl, method } = context.credentials;
  return sendLoginRequest(context, {
    service: "Keystone",
    method: "POST",
    url: new URL(`${authUrl}/auth/tokens`),
    body: { auth },
    ...options,
    read: readProjectToken,
    remedy: ({ status }) => `Check ${status === 401 ? "" : "the auth URL, and then "}${CHECKS[method]}.`,
  });
}

/**
 * Trades the identity provider's token for one of Keystone's that has no project yet.
 * https://opendev.org/openstack/keystoneauth/src/tag/5.13.1/keystoneauth1/identity/v3/federation.py
 */
async function fetchFederatedToken(context: LoginContext, login: OidcLogin): Promise<string> {
  const provider = `identity_providers/${encodeURIComponent(login.identityProvider)}`;
  const protocol = `protocols/${encodeURIComponent(login.protocol)}`;
  return sendLoginRequest(context, {
    service: "Keystone",
    method: "POST",
    url: new URL(`${context.credentials.authUrl}/OS-FEDERATION/${provider}/${protocol}/auth`),
    headers: { authorization: `Bearer ${await fetchOidcToken(context, login)}` },
    read: (reply) => {
      parseReply(reply, z.object({ token: z.object({}) }));
      return subjectTokenOf(reply);
    },
    // mod_auth_openidc redirects to the login page if it is set up for browsers alone.
    remedy: ({ status }) =>
      status < 400
        ? "Check the auth URL, and that this protocol takes bearer tokens. If it serves only browsers, use an application credential."
        : "Check identity_provider, protocol, openid_scope and access_token_type, and that Keystone's mapping covers this user.",
  });
}

function subjectTokenOf({ headers, about }: Reply): string {
  const value = headers["x-subject-token"];
  if (typeof value === "string") return value;
  throw new RolloutError("CloudError", `Keystone's reply to ${about} has no token. Check the auth URL.`);
}

function readProjectToken(reply: Reply): IssuedToken {
  const { token } = parseReply(reply, loginReply);
  return {
    headers: { "x-auth-token": subjectTokenOf(reply) },
    // Both times are Keystone's, so a wrong clock here does no harm.
    lifetimeMs: Date.parse(token.expires_at) - Date.parse(token.issued_at),
    project: { id: token.project.id, catalog: token.catalog },
    roles: token.roles.map(({ name }) => name.toLowerCase()),
  };
}
