/**
 * Gets tokens from OAuth 2.0 servers, with the requests that keystoneauth sends.
 * https://opendev.org/openstack/keystoneauth/src/tag/5.13.1/keystoneauth1/identity/v3/oidc.py
 */
import { z } from "zod";
import { RolloutError } from "../../../lib/errors.ts";
import type { OAuthClient, OidcLogin } from "../auth/login-settings.ts";
import { type LoginContext, sendLoginRequest } from "./login-request.ts";
import { addressOf, parseReply, type Reply, type ReplyError } from "./reply.ts";
import type { HttpRequest } from "./transport.ts";

const IDENTITY_PROVIDER = "The identity provider";

const discoveryDocument = z.object({
  token_endpoint: z.url({ protocol: /^https?$/ }),
  grant_types_supported: z.array(z.string()).nullish(),
});
const accessTokenReply = z.object({ access_token: z.string().min(1), expires_in: z.number().optional() });

/** Like Python's requests, and unlike RFC 6749, this does not percent-encode the id and the secret. */
function tokenRequest(
  { id, secret }: OAuthClient,
  grant: Readonly<Record<string, string>>,
): Pick<HttpRequest, "method" | "headers" | "body"> {
  if (secret === undefined) return { method: "POST", body: new URLSearchParams({ ...grant, client_id: id }) };
  const authorization = `Basic ${Buffer.from(`${id}:${secret}`).toString("base64")}`;
  return { method: "POST", headers: { authorization }, body: new URLSearchParams(grant) };
}

/** Gets the token that a service behind keystonemiddleware's oauth2_token filter asks for. */
export function fetchKeystoneAccessToken(
  context: LoginContext,
  url: URL,
  client: OAuthClient,
): Promise<z.infer<typeof accessTokenReply>> {
  return sendLoginRequest(context, {
    service: "Keystone",
    url,
    ...tokenRequest(client, { grant_type: "client_credentials" }),
    read: (reply) => parseReply(reply, accessTokenReply),
    remedy: () =>
      "Check that oauth2_endpoint is Keystone's /v3/OS-OAUTH2/token, and that the cloud allows client_secret_basic there.",
  });
}

/** Gets the token that Keystone takes as proof of a federated user. */
export async function fetchOidcToken(context: LoginContext, login: OidcLogin): Promise<string> {
  const { endpoint, client, grant, tokenType } = login;
  return sendLoginRequest(context, {
    service: IDENTITY_PROVIDER,
    url: "token" in endpoint ? endpoint.token : await discoverTokenEndpoint(context, endpoint.discovery, login),
    ...tokenRequest(client, grant),
    read: (reply) => readToken(reply, tokenType),
    remedy: (refusal) => remedyForGrant(refusal, login),
  });
}

function readToken(reply: Reply, tokenType: string): string {
  const token = parseReply(reply, z.record(z.string(), z.unknown()))[tokenType];
  if (typeof token === "string" && token !== "") return token;
  throw new RolloutError(
    "CloudAuthFailed",
    `${reply.service}'s reply to ${reply.about} has no ${tokenType}. ` +
      "Set access_token_type to access_token, or to id_token with openid in openid_scope.",
  );
}

function remedyForGrant({ oauthError, status }: ReplyError, { grant }: OidcLogin): string {
  const client = "client_id and client_secret";
  const user = "username and password, and that the account needs no second factor";
  if (oauthError === "invalid_client") return `Check ${client}.`;
  if (oauthError === "invalid_scope") return "Set openid_scope to scopes that the client may ask for.";
  if (oauthError === "invalid_grant" && grant.grant_type === "password") return `Check ${user}.`;
  if (oauthError === "unauthorized_client" || oauthError === "unsupported_grant_type")
    return `Check ${client}, and that the client may use the ${grant.grant_type} grant.`;
  if (status < 400 || status === 404 || status === 405)
    return "Set access_token_endpoint to the identity provider's token endpoint.";
  return `Check ${client}${grant.grant_type === "password" ? `, ${user}` : ""}.`;
}

function discoverTokenEndpoint(context: LoginContext, url: URL, { grant }: OidcLogin): Promise<URL> {
  const read = (reply: Reply): URL => {
    const document = parseReply(reply, discoveryDocument);
    const endpoint = new URL(document.token_endpoint);
    if (document.grant_types_supported?.length && !document.grant_types_supported.includes(grant.grant_type)) {
      throw new RolloutError(
        "CloudAuthFailed",
        `${IDENTITY_PROVIDER} at ${addressOf(url)} does not offer the ${grant.grant_type} grant. ` +
          "Use another auth_type, or an application credential.",
      );
    }
    if (url.protocol === "https:" && endpoint.protocol !== "https:") {
      throw new RolloutError(
        "CloudAuthFailed",
        `${addressOf(url)} names the token endpoint ${addressOf(endpoint)}, which would get the credentials ` +
          "without TLS. Set access_token_endpoint to the address that should get them.",
      );
    }
    return endpoint;
  };
  return sendLoginRequest(context, {
    service: IDENTITY_PROVIDER,
    method: "GET",
    url,
    followsRedirects: true,
    read,
    remedy: () => "Check discovery_endpoint, which usually ends in /.well-known/openid-configuration.",
  });
}
