import type { ConfigError } from "../../rollout/errors.ts";
import type { Tls } from "../http/transport.ts";
import { cloudFault, expandPath, type Place, readIfPresent } from "./files.ts";
import { type Choice, chooseSource, type Source } from "./source.ts";

export interface Credentials {
  /** Where they came from, in words. */
  readonly source: string;
  /** Keystone's v3 root. */
  readonly authUrl: string;
  readonly method: "password" | "application credential";
  /** The `auth` object of a login request. */
  readonly auth: object;
  readonly region: string | undefined;
  readonly interface: string;
  readonly tls: Tls;
  readonly endpointOverride: (serviceTypes: readonly string[]) => string | undefined;
}

type Login = Pick<Credentials, "method" | "auth">;

export async function loadCredentials(choice: Choice): Promise<Credentials> {
  const source = await chooseSource(choice);
  return {
    source: source.description,
    authUrl: authUrlOf(source),
    ...loginOf(source),
    region: source.region,
    interface: (source.get("interface", "endpoint_type") ?? "public").replace(/URL$/, ""),
    tls: await tlsOf(source, choice),
    endpointOverride: (types) => source.get(...types.map((type) => `${type.replaceAll("-", "_")}_endpoint_override`)),
  };
}

const missing = (source: Source, ...keys: readonly string[]): ConfigError =>
  cloudFault(`${keys.map(source.spell).join(" or ")} is missing from ${source.description}. Add it.`);

function required(source: Source, key: string): string {
  const value = source.get(key);
  if (value === undefined) throw missing(source, key);
  return value;
}

function authUrlOf(source: Source): string {
  const url = URL.parse(required(source, "auth_url").replace("{region_name}", source.region ?? ""));
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw cloudFault(
      `${source.spell("auth_url")} in ${source.description} is not an http:// or https:// URL. Give Keystone's address.`,
    );
  }
  return `${url.origin}${url.pathname.replace(/(\/v[23](\.\d+)?)?\/*$/, "")}/v3`;
}

function loginOf(source: Source): Login {
  const hasCredential = source.get("application_credential_id", "application_credential_secret") !== undefined;
  const type = source.get("auth_type") ?? (hasCredential ? "v3applicationcredential" : "password");
  if (/^(v3)?password$/.test(type)) return passwordLogin(source);
  if (/^(v3)?application_?credential$/.test(type)) return credentialLogin(source);
  throw cloudFault(
    `${source.spell("auth_type")} is "${type}" in ${source.description}, but a rollout must be able to log in again ` +
      'by itself. Use a password, or make an application credential with "openstack application credential create".',
  );
}

function passwordLogin(source: Source): Login {
  const user = userOf(source);
  const secret = required(source, "password");
  const identity = { methods: ["password"], password: { user: { ...user, password: secret } } };
  return { method: "password", auth: { identity, scope: { project: projectOf(source) } } };
}

/** It carries its own project, and Keystone refuses it if a scope is sent. */
function credentialLogin(source: Source): Login {
  const id = source.get("application_credential_id");
  const name = source.get("application_credential_name");
  if (id === undefined && name === undefined) throw missing(source, "application_credential_id");
  const secret = required(source, "application_credential_secret");
  const credential = id === undefined ? { name, user: userOf(source), secret } : { id, secret };
  const identity = { methods: ["application_credential"], application_credential: credential };
  return { method: "application credential", auth: { identity } };
}

function userOf(source: Source): object {
  const id = source.get("user_id");
  const name = source.get("username", "user_name");
  if (id !== undefined) return { id };
  if (name === undefined) throw missing(source, "username", "application_credential_id");
  return { name, domain: domainOf(source, ["user_", "", "default_", "project_"]) };
}

/** A password login with no project succeeds, but has no catalog. */
function projectOf(source: Source): object {
  const id = source.get("project_id", "tenant_id");
  const name = source.get("project_name", "tenant_name");
  if (id !== undefined) return { id };
  if (name === undefined) throw missing(source, "project_name", "project_id");
  return { name, domain: domainOf(source, ["project_", "", "default_", "user_"]) };
}

function domainOf({ get }: Source, prefixes: readonly string[]): object {
  for (const prefix of prefixes) {
    const id = get(`${prefix}domain_id`, ...(prefix === "default_" ? ["default_domain"] : []));
    const name = get(`${prefix}domain_name`);
    if (id !== undefined) return { id };
    if (name !== undefined) return { name };
  }
  return { id: "default" };
}

async function tlsOf(source: Source, place: Place): Promise<Tls> {
  const read = async (key: string): Promise<string | undefined> => {
    const path = source.get(key);
    if (path === undefined) return undefined;
    const text = await readIfPresent(expandPath(path, place));
    if (text?.includes("-----BEGIN")) return text;
    throw cloudFault(`${source.spell(key)} in ${source.description} does not name a PEM file. Correct the path.`);
  };
  const [ca, cert, key] = await Promise.all([read("cacert"), read("cert"), read("key")]);
  const unverified =
    /^(false|no|off|0)$/i.test(source.get("verify") ?? "") || /^(true|yes|on|1)$/i.test(source.get("insecure") ?? "");
  // One file may hold both the certificate and its key.
  return { ca, cert, key: key ?? cert, rejectUnauthorized: !unverified };
}
