import type { ConfigError } from "../../../lib/errors.ts";
import type { Tls } from "../http/transport.ts";
import { cloudConfigError, expandPath, type ProcessEnvironment, readIfPresent } from "./clouds-yaml.ts";
import { type CloudSelection, resolveCloudSettings, type CloudSettings } from "./cloud-settings.ts";

export interface Credentials {
  /** Messages use this text to say where the credentials came from. */
  readonly source: string;
  /** Keystone's v3 root. */
  readonly authUrl: string;
  readonly method: "password" | "application credential";
  /** The `auth` object of a login request. */
  readonly auth: object;
  readonly region: string | undefined;
  readonly interface: string;
  readonly tls: Tls;
  /** A setting for one service, such as `compute_interface`. */
  readonly serviceSetting: (serviceTypes: readonly string[], key: string) => string | undefined;
}

type Login = Pick<Credentials, "method" | "auth">;

export function loadCredentials(selection: CloudSelection): Credentials {
  const source = resolveCloudSettings(selection);
  return {
    source: source.description,
    authUrl: authUrlOf(source),
    ...loginOf(source),
    region: source.region,
    interface: source.get("interface", "endpoint_type") ?? "public",
    tls: tlsOf(source, selection),
    serviceSetting: (types, key) =>
      source
        .get(...types.map((type) => `${type.replaceAll("-", "_")}_${key}`))
        ?.replace("{region_name}", source.region ?? ""),
  };
}

const missing = (source: CloudSettings, ...keys: readonly string[]): ConfigError =>
  cloudConfigError(`${keys.map(source.displayKey).join(" or ")} is missing from ${source.description}. Add it.`);

function required(source: CloudSettings, key: string): string {
  const value = source.get(key);
  if (value === undefined) throw missing(source, key);
  return value;
}

function authUrlOf(source: CloudSettings): string {
  const url = URL.parse(required(source, "auth_url").replace("{region_name}", source.region ?? ""));
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw cloudConfigError(
      `${source.displayKey("auth_url")} in ${source.description} is not an http:// or https:// URL. Give Keystone's address.`,
    );
  }
  return `${url.origin}${url.pathname.replace(/(\/v[23](\.\d+)?)?\/*$/, "")}/v3`;
}

function loginOf(source: CloudSettings): Login {
  const hasCredential = source.get("application_credential_id", "application_credential_secret") !== undefined;
  const type = source.get("auth_type", "auth_plugin") ?? (hasCredential ? "v3applicationcredential" : "password");
  if (/^(v3)?password$/.test(type)) return passwordLogin(source);
  if (/^(v3)?application_?credential$/.test(type)) return credentialLogin(source);
  throw cloudConfigError(
    `${source.displayKey("auth_type")} is "${type}" in ${source.description}, but a rollout must be able to log in again ` +
      'by itself. Use a password, or make an application credential with "openstack application credential create".',
  );
}

function passwordLogin(source: CloudSettings): Login {
  const user = userOf(source);
  const secret = required(source, "password");
  const identity = { methods: ["password"], password: { user: { ...user, password: secret } } };
  return { method: "password", auth: { identity, scope: { project: projectOf(source) } } };
}

/** An application credential is tied to its project, and Keystone refuses the login if a scope is sent. */
function credentialLogin(source: CloudSettings): Login {
  const id = source.get("application_credential_id");
  const name = source.get("application_credential_name");
  if (id === undefined && name === undefined) throw missing(source, "application_credential_id");
  const secret = required(source, "application_credential_secret");
  const credential = id === undefined ? { name, user: userOf(source), secret } : { id, secret };
  const identity = { methods: ["application_credential"], application_credential: credential };
  return { method: "application credential", auth: { identity } };
}

function userOf(source: CloudSettings): object {
  const id = source.get("user_id");
  const name = source.get("username", "user_name");
  if (id !== undefined) return { id };
  if (name === undefined) throw missing(source, "username", "application_credential_id");
  return { name, domain: domainOf(source, "user_") };
}

/** A project is required, because a password login without one succeeds but returns no catalog. */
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

const YES = /^(true|yes|on|1)$/i;
const NO = /^(false|no|off|0)$/i;

function tlsOf(source: CloudSettings, environment: ProcessEnvironment): Tls {
  const pemAt = (path: string | undefined, what: string): string | undefined => {
    if (path === undefined) return undefined;
    const text = readIfPresent(expandPath(path, environment));
    if (text?.includes("-----BEGIN")) return text;
    throw cloudConfigError(`${what} does not name a PEM file. Correct the path.`);
  };
  const read = (key: string): string | undefined =>
    pemAt(source.get(key), `${source.displayKey(key)} in ${source.description}`);
  const verify = source.get("verify") ?? "true";
  const rejectUnauthorized = !NO.test(verify) && !YES.test(source.get("insecure") ?? "");
  // OpenStack's clients use Python's requests, which accepts a path for `verify` and also reads these two variables.
  const bundle = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"].find((name) => environment.env[name]);
  const trusted = (): string | undefined =>
    read("cacert") ?? (YES.test(verify) ? bundle && pemAt(environment.env[bundle], bundle) : read("verify"));
  const cert = read("cert");
  // One file may hold both the certificate and its key.
  return { ca: rejectUnauthorized ? trusted() : undefined, cert, key: read("key") ?? cert, rejectUnauthorized };
}
