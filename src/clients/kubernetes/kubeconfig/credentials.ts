import type { Env } from "../../../lib/env.ts";
import { messageOf, notNow } from "../../../lib/errors.ts";
import { runPlugin } from "./exec-plugin.ts";
import type { UserEntry } from "./load.ts";
import { type KeyPair, type Profile, readReferenced } from "./rest-config.ts";

export interface Credential {
  readonly authorization: string | undefined;
  readonly keyPair: KeyPair | undefined;
  readonly expiresAt: number;
}

const TOKEN_FILE_MS = 60_000;

/** The user's present credential. A rollout outlives most tokens. */
export class Credentials {
  readonly #obtain: () => Credential | Promise<Credential>;
  #held: Credential | undefined;
  #pending: Promise<Credential> | undefined;
  #everHeld = false;

  constructor(profile: Profile, env: Env, signal: AbortSignal) {
    const { exec } = profile.user;
    const written = writtenCredential(profile);
    const usesPlugin = exec && !written.authorization && !written.keyPair;
    this.#obtain = usesPlugin ? () => runPlugin(exec, profile, env, signal) : () => writtenCredential(profile);
  }

  async current(): Promise<Credential> {
    if (this.#held && Date.now() < this.#held.expiresAt) return this.#held;
    this.#pending ??= this.#renew().finally(() => (this.#pending = undefined));
    return this.#pending;
  }

  /** Has no effect if the credential was replaced already, so that many refusals cause one renewal. */
  discard(credential: Credential): void {
    if (this.#held === credential) this.#held = undefined;
  }

  async #renew(): Promise<Credential> {
    try {
      this.#held = await this.#obtain();
    } catch (error) {
      // What worked before is no fault of the config.
      throw this.#everHeld ? notNow(messageOf(error)) : error;
    }
    this.#everHeld = true;
    return this.#held;
  }
}

function writtenCredential({ user, keyPair }: Profile): Credential {
  const { tokenFile, username, password = "" } = user;
  const token = (tokenFile === undefined ? user.token : readReferenced(user, "tokenFile", tokenFile))?.trim();
  const basic = username && `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
  const expiresAt = tokenFile === undefined ? Infinity : Date.now() + TOKEN_FILE_MS;
  return { authorization: token ? `Bearer ${token}` : basic, keyPair, expiresAt };
}

export function impersonationOf(user: UserEntry): Record<string, string | string[] | undefined> {
  const extras = Object.entries(user["as-user-extra"] ?? {});
  return {
    "impersonate-user": user.as,
    "impersonate-uid": user["as-uid"],
    "impersonate-group": user["as-groups"],
    ...Object.fromEntries(extras.map(([key, values]) => [`impersonate-extra-${encodeURIComponent(key)}`, values])),
  };
}
