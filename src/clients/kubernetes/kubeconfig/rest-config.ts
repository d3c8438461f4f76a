/** One context of a kubeconfig, checked and with its files read. */
import { X509Certificate } from "node:crypto";
import { resolve } from "node:path";
import { createSecureContext } from "node:tls";
import type { Env } from "../../../lib/env.ts";
import { readTextFile } from "../../../lib/text-file.ts";
import { errorCodeOf, ConfigError } from "../../../lib/errors.ts";
import { type ClusterEntry, type Kubeconfig, kubeconfigError, printablePath, type UserEntry } from "./load.ts";
import { proxyFor } from "./proxy.ts";

export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

export interface Credential {
  readonly authorization: string | undefined;
  readonly keyPair: KeyPair | undefined;
  readonly expiresAt: number;
}

export interface RestConfig {
  /** The URL includes any path prefix, and has no trailing slash. */
  readonly server: string;
  readonly proxy: URL | undefined;
  readonly tls: { readonly ca?: string; readonly servername?: string; readonly rejectUnauthorized: boolean };
  readonly keyPair: KeyPair | undefined;
  readonly cluster: ClusterEntry;
  readonly user: UserEntry;
  /** The namespace of the context. */
  readonly namespace: string;
}

const contextError = (message: string): ConfigError =>
  new ConfigError([{ path: "context", message, reason: "KubernetesAuthFailed" }]);

export function restConfigOf(config: Kubeconfig, wanted: string | undefined, env: Env): RestConfig {
  const { cluster, user, namespace } = select(config, wanted);
  const url = serverOf(cluster);
  const server = url.origin + url.pathname.replace(/\/+$/, "");
  const common = { server, proxy: proxyFor(url, cluster["proxy-url"], env), cluster, namespace };
  // Like kubectl, we send no credentials over plain HTTP. Plain HTTP is meant for `kubectl proxy`, which adds its own.
  if (url.protocol === "http:") {
    return { ...common, tls: { rejectUnauthorized: true }, keyPair: undefined, user: { name: user.name, dir: "" } };
  }
  if (user["auth-provider"]) {
    throw kubeconfigError(
      `user "${user.name}" logs in through auth-provider, which is not supported. Use an exec plugin such as kubelogin.`,
    );
  }
  return { ...common, tls: tlsOf(cluster), keyPair: keyPairOf(user), user };
}

function select(config: Kubeconfig, wanted: string | undefined): Pick<RestConfig, "cluster" | "user" | "namespace"> {
  const names = [...new Set(config.contexts.map(({ name }) => name))];
  if (names.length === 0) throw kubeconfigError('has no contexts. Make one with "openstack coe cluster config".');
  const name = wanted === undefined || wanted === "" ? config.currentContext : wanted;
  const choices = `Give one of: ${names.join(", ")}.`;
  if (name === undefined) throw contextError(`is missing, and the kubeconfig has no current-context. ${choices}`);
  const context = config.contexts.find((entry) => entry.name === name);
  if (!context) throw contextError(`the kubeconfig has no context "${name}". ${choices}`);

  const undefinedEntry = (kind: string, entry = ""): ConfigError =>
    kubeconfigError(`context "${name}" names the ${kind} "${entry}", which is not defined. Add it under ${kind}s.`);
  const cluster = config.clusters.find((entry) => entry.name === context.cluster);
  if (!cluster) throw undefinedEntry("cluster", context.cluster);
  const { namespace = "default" } = context;
  if (context.user === undefined) return { cluster, namespace, user: { name: "", dir: context.dir } };
  const user = config.users.find((entry) => entry.name === context.user);
  if (!user) throw undefinedEntry("user", context.user);
  return { cluster, namespace, user };
}

function serverOf({ name, server = "" }: ClusterEntry): URL {
  const url = URL.parse(server.includes("://") ? server : `https://${server}`);
  if (url && /^https?:$/.test(url.protocol)) return url;
  throw kubeconfigError(`cluster "${name}" has no usable server. Give its https:// URL.`);
}

function tlsOf(cluster: ClusterEntry): RestConfig["tls"] {
  const ca = pemOf(cluster, "certificate-authority");
  const insecure = cluster["insecure-skip-tls-verify"] === true;
  if (ca !== undefined && insecure) {
    throw kubeconfigError(
      `cluster "${cluster.name}" has both a certificate-authority and insecure-skip-tls-verify. Remove one.`,
    );
  }
  if (ca !== undefined && !succeeds(() => new X509Certificate(ca))) {
    throw kubeconfigError(`the certificate-authority of cluster "${cluster.name}" is damaged. Give a PEM certificate.`);
  }
  return { ca, servername: cluster["tls-server-name"], rejectUnauthorized: !insecure };
}

function keyPairOf(user: UserEntry): KeyPair | undefined {
  const [cert, key] = [pemOf(user, "client-certificate"), pemOf(user, "client-key")];
  if (cert === undefined) return undefined;
  if (key !== undefined && isKeyPair({ cert, key })) return { cert, key };
  throw kubeconfigError(
    `user "${user.name}" needs a PEM client-certificate and the unencrypted client-key that fits it.`,
  );
}

export const isKeyPair = (pair: KeyPair): boolean => succeeds(() => createSecureContext(pair));

function succeeds(attempt: () => unknown): boolean {
  try {
    attempt();
    return true;
  } catch {
    return false;
  }
}

type PemKey = "certificate-authority" | "client-certificate" | "client-key";
type PemSource = Partial<Record<PemKey | `${PemKey}-data`, string>> & { name: string; dir: string };

function pemOf(entry: PemSource, key: PemKey): string | undefined {
  const [data, file] = [entry[`${key}-data`], entry[key]];
  if (data !== undefined) return Buffer.from(data, "base64").toString();
  return file === undefined ? undefined : readReferencedFile(entry, key, file);
}

export function readReferencedFile(entry: { name: string; dir: string }, key: string, file: string): string {
  const path = resolve(entry.dir, file);
  try {
    return readTextFile(path);
  } catch (error) {
    throw kubeconfigError(
      `the ${key} of "${entry.name}" cannot be read at ${printablePath(path)} (${errorCodeOf(error) ?? "not a path"}). Correct the path.`,
    );
  }
}
