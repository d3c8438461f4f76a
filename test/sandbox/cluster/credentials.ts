import { generateKeyPairSync, randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import type { Endpoint } from "./api.ts";

const SUPERUSERS = ["admin", "controller-manager", "scheduler", "sandbox"] as const;
// These users are not in system:masters, so RBAC and API priority and fairness apply to them.
const ORDINARY_USERS = ["operator", "guest-1", "guest-2", "guest-3"] as const;

export type User = (typeof SUPERUSERS | typeof ORDINARY_USERS)[number];

export interface Credentials {
  readonly flags: readonly string[];
  tokenOf(user: User): string;
}

/** Writes the API server's token file and service account key. */
export function writeCredentials(dir: string): Credentials {
  const secret = randomUUID();
  const tokenOf = (user: User): string => `${user}.${secret}`;
  const tokenFile = join(dir, "tokens.csv");
  const rows = [
    ...SUPERUSERS.map((user) => `${tokenOf(user)},${user},${user},system:masters\n`),
    ...ORDINARY_USERS.map((user) => `${tokenOf(user)},${user},${user}\n`),
  ];
  writeFileSync(tokenFile, rows.join(""), { mode: 0o600 });

  const keyFile = join(dir, "service-accounts.key");
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  writeFileSync(keyFile, privateKey.export({ type: "sec1", format: "pem" }), { mode: 0o600 });
  return {
    tokenOf,
    flags: [
      `--token-auth-file=${tokenFile}`,
      `--service-account-key-file=${keyFile}`,
      `--service-account-signing-key-file=${keyFile}`,
      "--service-account-issuer=https://kubernetes.default.svc",
    ],
  };
}

export function writeKubeconfig(dir: string, user: User, { url, ca, token }: Endpoint): string {
  const file = join(dir, `${user}.kubeconfig`);
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "sandbox", cluster: { server: url, "certificate-authority-data": btoa(ca) } }],
    users: [{ name: user, user: { token } }],
    contexts: [{ name: "sandbox", context: { cluster: "sandbox", user } }],
    "current-context": "sandbox",
  };
  writeFileSync(file, stringify(config, { lineWidth: 0 }), { mode: 0o600 });
  return file;
}
