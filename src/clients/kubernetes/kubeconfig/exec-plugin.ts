/** Runs a credential plugin. What it prints may hold secrets, so no message quotes it. */
import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { z } from "zod";
import { parseJson } from "../../../lib/bytes.ts";
import type { Env } from "../../../lib/env.ts";
import { errorCodeOf } from "../../../lib/errors.ts";
import { formatMiB, MAX_PLUGIN_OUTPUT_BYTES as maxBuffer } from "../../../lib/limits.ts";
import { type ExecEntry, kubeconfigError } from "./load.ts";
import { isKeyPair, type RestConfig, type Credential } from "./rest-config.ts";

/** The timeout leaves time for a login in a browser. */
const TIMEOUT_MS = 180_000;

const output = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.string().nullish(),
  }),
});

export async function runExecPlugin(
  exec: ExecEntry,
  config: RestConfig,
  env: Env,
  signal: AbortSignal,
): Promise<Credential> {
  const { user } = config;
  const pluginError = (what: string): Error =>
    kubeconfigError(`the exec plugin ${exec.command} of user "${user.name}" ${what}`);
  if (exec.interactiveMode === "Always") {
    throw pluginError(
      "needs a terminal, and a rollout has none. Log in with kubectl, and set interactiveMode: IfAvailable.",
    );
  }
  const command = /[/\\]/.test(exec.command) ? resolve(user.dir, exec.command) : exec.command;
  const variables = {
    ...env,
    ...Object.fromEntries(exec.env?.map(({ name, value }) => [name, value]) ?? []),
    KUBERNETES_EXEC_INFO: JSON.stringify(execInfoOf(exec, config)),
  };
  const printed = await new Promise<string>((succeed, fail) => {
    const options = { env: variables, timeout: TIMEOUT_MS, killSignal: "SIGKILL", maxBuffer, signal } as const;
    const child = execFile(command, exec.args ?? [], options, (error, stdout) => {
      if (!error) succeed(stdout);
      else if (errorCodeOf(error) === "ENOENT")
        fail(pluginError(`was not found. ${exec.installHint?.trim() ?? "Install it."}`));
      else if (errorCodeOf(error) === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER") {
        fail(pluginError(`printed more than ${formatMiB(maxBuffer)}. Run "kubectl version" to see what.`));
      } else {
        const how = error.killed ? "did not finish in time" : `failed (${error.code ?? error.signal ?? "no status"})`;
        fail(pluginError(`${how}. Run "kubectl version" to see what it prints.`));
      }
    });
    child.stdin?.end();
  });
  const credential = credentialOf(printed);
  if (!credential)
    throw pluginError('printed no ExecCredential with a token or a key pair. Check it with "kubectl version".');
  return credential;
}

function execInfoOf({ apiVersion, provideClusterInfo }: ExecEntry, { cluster, server, tls }: RestConfig): object {
  const clusterInfo = {
    server,
    "tls-server-name": tls.servername,
    "insecure-skip-tls-verify": cluster["insecure-skip-tls-verify"],
    "certificate-authority-data": tls.ca && Buffer.from(tls.ca).toString("base64"),
    "proxy-url": cluster["proxy-url"],
    config: cluster.extensions?.find(({ name }) => name === "client.authentication.k8s.io/exec")?.extension,
  };
  return {
    apiVersion,
    kind: "ExecCredential",
    spec: { interactive: false, ...(provideClusterInfo && { cluster: clusterInfo }) },
  };
}

function credentialOf(printed: string): Credential | undefined {
  const status = output.safeParse(parseJson(printed)).data?.status;
  if (!status) return undefined;
  const { token, clientCertificateData: cert, clientKeyData: key } = status;
  const keyPair = cert && key && isKeyPair({ cert, key }) ? { cert, key } : undefined;
  if (!token && !keyPair) return undefined;
  const expiresAt = Date.parse(status.expirationTimestamp ?? "") || Infinity;
  return { authorization: token ? `Bearer ${token.trim()}` : undefined, keyPair, expiresAt };
}
