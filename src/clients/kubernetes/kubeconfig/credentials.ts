import type { Env } from "../../../lib/env.ts";
import { messageOf, transientError } from "../../../lib/errors.ts";
import { runExecPlugin } from "./exec-plugin.ts";
import type { UserEntry } from "./load.ts";
import { type RestConfig, readReferencedFile, type Credential } from "./rest-config.ts";

const TOKEN_FILE_MS = 60_000;

/** Provides the user's current credential, and renews it as needed, because a rollout outlives most tokens. */
export class CredentialProvider {
  readonly #obtain: () => Credential | Promise<Credential>;
  #cached: Credential | undefined;
  #pending: Promise<Credential> | undefined;
  #everObtained = false;

  constructor(config: RestConfig, env: Env, signal: AbortSignal) {
    const { exec } = config.user;
    const written = staticCredential(config);
    const usesPlugin = exec && !written.authorization && !written.keyPair;
    this.#obtain = usesPlugin ? () => runExecPlugin(exec, config, env, signal) : () => staticCredential(config);
  }

  async current(): Promise<Credential> {
    if (this.#cached && Date.now() < this.#cached.expiresAt) return this.#cached;
    this.#pending ??= this.#renew().finally(() => (this.#pending = undefined));
    return this.#pending;
  }

  /** Has no effect if the credential was replaced already, so that many refusals cause one renewal. */
  invalidate(credential: Credential): void {
    if (this.#cached === credential) this.#cached = undefined;
  }

  async #renew(): Promise<Credential> {
    try {
      this.#cached = await this.#obtain();
    } catch (error) {
      // A credential source that has worked before is configured correctly, so its failure is treated as transient.
      throw this.#everObtained ? transientError("KubernetesAuthFailed", messageOf(error)) : error;
    }
    this.#everObtained = true;
    return this.#cached;
  }
}

function staticCredential({ user, keyPair }: RestConfig): Credential {
  const { tokenFile, username, password = "" } = user;
  const token = (tokenFile === undefined ? user.token : readReferencedFile(user, "tokenFile", tokenFile))?.trim();
  const basic = username && `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
  const expiresAt = tokenFile === undefined ? Infinity : Date.now() + TOKEN_FILE_MS;
  return { authorization: token ? `Bearer ${token}` : basic, keyPair, expiresAt };
}

export function impersonationHeadersOf(user: UserEntry): Record<string, string | string[] | undefined> {
  const extras = Object.entries(user["as-user-extra"] ?? {});
  return {
    "impersonate-user": user.as,
    "impersonate-uid": user["as-uid"],
    "impersonate-group": user["as-groups"],
    ...Object.fromEntries(extras.map(([key, values]) => [`impersonate-extra-${encodeURIComponent(key)}`, values])),
  };
}
