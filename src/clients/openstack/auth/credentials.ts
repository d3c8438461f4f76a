import type { Tls } from "../http/transport.ts";
import { cloudConfigError, expandPath, type ProcessEnvironment, readIfPresent } from "./clouds-yaml.ts";
import { type CloudSelection, resolveCloudSettings, type CloudSettings } from "./cloud-settings.ts";
import { type Login, loginOf } from "./login-settings.ts";
import { requiredUrl } from "./required-settings.ts";

interface Connection {
  /** Messages use this text to say where the credentials came from. */
  readonly source: string;
  /** Keystone's v3 root. */
  readonly authUrl: string;
  readonly region: string | undefined;
  readonly interface: string;
  readonly tls: Tls;
  /** A setting for one service, such as `compute_interface`. */
  readonly serviceSetting: (serviceTypes: readonly string[], key: string) => string | undefined;
}

export type Credentials = Connection & Login;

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

function authUrlOf(source: CloudSettings): string {
  const url = requiredUrl(source, "auth_url", "Keystone's address");
  return `${url.origin}${url.pathname.replace(/(\/v[23](\.\d+)?)?\/*$/, "")}/v3`;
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
