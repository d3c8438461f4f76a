/** Reads the settings of each `auth_type` that can log in again with no person present. */
import type { ConfigError } from "../../../lib/errors.ts";
import type { CloudSettings } from "./cloud-settings.ts";
import { cloudConfigError } from "./clouds-yaml.ts";
import { missing, required, requiredUrl } from "./required-settings.ts";

export interface OAuthClient {
  readonly id: string;
  /** A public client has no secret. */
  readonly secret: string | undefined;
}

interface KeystoneLogin {
  readonly method: "password" | "application credential";
  /** The `auth` object of a login request. */
  readonly auth: object;
}

interface OAuth2Login {
  readonly method: "OAuth 2.0 client credential";
  readonly auth: object;
  readonly client: OAuthClient;
  readonly tokenEndpoint: URL;
}

export interface OidcLogin {
  readonly method: "OpenID Connect login";
  /** Keystone knows the identity provider and the protocol by these names. */
  readonly identityProvider: string;
  readonly protocol: string;
  readonly endpoint: { readonly token: URL } | { readonly discovery: URL };
  readonly client: OAuthClient;
  /** The form that asks the identity provider for a token. */
  readonly grant: Readonly<Record<string, string>> & { readonly grant_type: "password" | "client_credentials" };
  /** This field of the identity provider's reply holds the token for Keystone. */
  readonly tokenType: string;
  readonly project: object;
}

export type Login = KeystoneLogin | OAuth2Login | OidcLogin;

export function loginOf(source: CloudSettings): Login {
  const hasCredential = source.get("application_credential_id", "application_credential_secret") !== undefined;
  const type = source.get("auth_type", "auth_plugin") ?? (hasCredential ? "v3applicationcredential" : "password");
  if (/^(v3)?password$/.test(type)) return passwordLogin(source);
  if (/^(v3)?application_?credential$/.test(type)) return credentialLogin(source);
  if (type === "v3oauth2clientcredential") return oauth2Login(source);
  if (type === "v3oidcpassword") return oidcLogin(source, passwordGrant(source));
  if (type === "v3oidcclientcredentials") return oidcLogin(source, { grant_type: "client_credentials" });
  throw unsupportedLogin(`${source.displayKey("auth_type")} is "${type}" in ${source.description}`);
}

const unsupportedLogin = (cause: string): ConfigError =>
  cloudConfigError(
    `${cause}, but a rollout must be able to log in again by itself, with password, v3applicationcredential, ` +
      "v3oidcpassword, v3oidcclientcredentials or v3oauth2clientcredential. Use one of these, or make an application " +
      'credential with "openstack application credential create". Under Magnum\'s Heat driver, add --unrestricted.',
  );

function passwordLogin(source: CloudSettings): KeystoneLogin {
  const user = userOf(source);
  const secret = required(source, "password");
  const identity = { methods: ["password"], password: { user: { ...user, password: secret } } };
  return { method: "password", auth: { identity, scope: { project: projectOf(source) } } };
}

/** An application credential is tied to its project, and Keystone refuses the login if a scope is sent. */
function credentialLogin(source: CloudSettings): KeystoneLogin {
  const id = source.get("application_credential_id");
  const name = source.get("application_credential_name");
  if (id === undefined && name === undefined) throw missing(source, "application_credential_id");
  const secret = required(source, "application_credential_secret");
  const credential = id === undefined ? { name, user: userOf(source), secret } : { id, secret };
  const identity = { methods: ["application_credential"], application_credential: credential };
  return { method: "application credential", auth: { identity } };
}

/**
 * The client is an application credential under another name.
 * https://opendev.org/openstack/keystoneauth/src/tag/5.13.1/keystoneauth1/identity/v3/oauth2_client_credential.py
 */
function oauth2Login(source: CloudSettings): OAuth2Login {
  const client = { id: required(source, "oauth2_client_id"), secret: required(source, "oauth2_client_secret") };
  return {
    method: "OAuth 2.0 client credential",
    auth: { identity: { methods: ["application_credential"], application_credential: client } },
    client,
    tokenEndpoint: requiredUrl(source, "oauth2_endpoint", "the address of Keystone's /v3/OS-OAUTH2/token"),
  };
}

function passwordGrant(source: CloudSettings): OidcLogin["grant"] {
  if (source.get("idp_otp_key") !== undefined)
    throw unsupportedLogin(`${source.displayKey("idp_otp_key")} in ${source.description} asks for a one-time password`);
  return { grant_type: "password", username: required(source, "username"), password: required(source, "password") };
}

/** https://opendev.org/openstack/keystoneauth/src/tag/5.13.1/keystoneauth1/loading/_plugins/identity/v3.py */
function oidcLogin(source: CloudSettings, grant: OidcLogin["grant"]): OidcLogin {
  return {
    method: "OpenID Connect login",
    identityProvider: required(source, "identity_provider"),
    protocol: required(source, "protocol"),
    endpoint: oidcEndpointOf(source),
    client: { id: required(source, "client_id"), secret: source.get("client_secret") },
    grant: { ...grant, scope: source.get("openid_scope", "scope") ?? "openid profile" },
    tokenType: source.get("access_token_type") ?? "access_token",
    project: projectOf(source),
  };
}

function oidcEndpointOf(source: CloudSettings): OidcLogin["endpoint"] {
  if (source.get("access_token_endpoint") !== undefined)
    return { token: requiredUrl(source, "access_token_endpoint", "the identity provider's token endpoint") };
  if (source.get("discovery_endpoint") === undefined)
    throw missing(source, "discovery_endpoint", "access_token_endpoint");
  return {
    discovery: requiredUrl(source, "discovery_endpoint", "the identity provider's .well-known/openid-configuration"),
  };
}

function userOf(source: CloudSettings): object {
  const id = source.get("user_id");
  const name = source.get("username", "user_name");
  if (id !== undefined) return { id };
  if (name === undefined) throw missing(source, "username", "application_credential_id");
  return { name, domain: domainOf(source, "user_") };
}

/** A project is required, because a login without one succeeds but returns no catalog. */
function projectOf(source: CloudSettings): object {
  const id = source.get("project_id", "tenant_id");
  const name = source.get("project_name", "tenant_name");
  if (id !== undefined) return { id };
  if (name === undefined) throw missing(source, "project_name", "project_id");
  return { name, domain: domainOf(source, "project_") };
}

/**
 * With identity_api_version 3, the `openstack` command uses the default domain for a user or project that has none.
 * Without that setting the command would fail, so we try the other one's domain first.
 */
function domainOf({ get }: CloudSettings, ownPrefix: "user_" | "project_"): object {
  const fallbackPrefixes = get("identity_api_version") === "3" ? [] : ["user_", "project_"];
  for (const prefix of [ownPrefix, "", "default_", ...fallbackPrefixes]) {
    const id = get(`${prefix}domain_id`, ...(prefix === "default_" ? ["default_domain"] : []));
    const name = get(`${prefix}domain_name`);
    if (id !== undefined) return { id };
    if (name !== undefined) return { name };
  }
  return { id: "default" };
}
