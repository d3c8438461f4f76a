import { existsSync } from "node:fs";
import { isIPv6 } from "node:net";
import { resolve } from "node:path";
import type { Env } from "../../../lib/env.ts";
import { kubeconfigError } from "./load.ts";

/**
 * Returns a kubeconfig for the pod's own service account. It names the token file, so that a rotated token is picked
 * up.
 */
export function inClusterKubeconfig(folder: string, env: Env): string | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = "443" } = env;
  if (!host) return undefined;
  const tokenFile = resolve(folder, "token");
  if (!existsSync(tokenFile)) {
    throw kubeconfigError(`none was given, and the pod has no ${tokenFile}. Set its automountServiceAccountToken.`);
  }
  const name = "service-account";
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  return JSON.stringify({
    "current-context": name,
    clusters: [{ name, cluster: { server, "certificate-authority": resolve(folder, "ca.crt") } }],
    users: [{ name, user: { tokenFile } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
  });
}
