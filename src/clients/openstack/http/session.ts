import { isTransient } from "../../../lib/errors.ts";
import type { Credentials } from "../auth/credentials.ts";
import { endpointOf, regionOf, type ServiceKind } from "./endpoints.ts";
import { type IssuedToken, logIn } from "./login.ts";
import { hasStatus, type Reply } from "./reply.ts";
import type { HttpRequest, Transport } from "./transport.ts";

interface Token extends Omit<IssuedToken, "lifetimeMs"> {
  readonly renewAt: number;
  readonly expiresAt: number;
}

const RENEW_AT_LIFETIME_FRACTION = 0.8;
const RENEW_AGAIN_AFTER_MS = 30_000;
/** A second rejection does not show bad credentials, since the new token may lapse while a slow service is waited for. */
const MAX_TOKENS_PER_REQUEST = 3;

/** Logs in to Keystone, and logs in again whenever the token is about to expire or is rejected. */
export class Session {
  readonly #credentials: Credentials;
  readonly #transport: Transport;
  #token: Token | undefined;
  #loggingIn: Promise<Token> | undefined;

  constructor(credentials: Credentials, transport: Transport) {
    this.#credentials = credentials;
    this.#transport = transport;
  }

  async open(): Promise<void> {
    await this.#validToken();
  }

  async projectId(): Promise<string> {
    return (this.#token ?? (await this.#validToken())).project.id;
  }

  async hasRole(name: string): Promise<boolean> {
    return (this.#token ?? (await this.#validToken())).roles.includes(name);
  }

  async endpoint(kind: ServiceKind): Promise<string> {
    const { project } = this.#token ?? (await this.#validToken());
    return endpointOf(kind, project, this.#credentials);
  }

  async region(kind: ServiceKind): Promise<string> {
    const { project } = this.#token ?? (await this.#validToken());
    return regionOf(kind, project, this.#credentials);
  }

  async send(call: HttpRequest): Promise<Reply> {
    for (let tries = 1; ; tries++) {
      const token = await this.#validToken();
      try {
        return await this.#transport.send({ ...call, headers: { ...call.headers, ...token.headers } });
      } catch (error) {
        if (!hasStatus(error, 401) || tries === MAX_TOKENS_PER_REQUEST) throw error;
        // A 401 comes before the service acts, so even a write can be sent again.
        if (this.#token === token) this.#token = undefined;
      }
    }
  }

  #validToken(): Promise<Token> {
    if (this.#token && Date.now() < this.#token.renewAt) return Promise.resolve(this.#token);
    this.#loggingIn ??= this.#renew()
      .then((token) => (this.#token = token))
      .finally(() => (this.#loggingIn = undefined));
    return this.#loggingIn;
  }

  async #renew(): Promise<Token> {
    const askedAt = Date.now();
    try {
      const { lifetimeMs, ...token } = await logIn(this.#credentials, this.#transport);
      const renewAt = askedAt + lifetimeMs * RENEW_AT_LIFETIME_FRACTION;
      return { ...token, renewAt, expiresAt: askedAt + lifetimeMs };
    } catch (error) {
      // While Keystone or the identity provider is down, the old token serves for as long as it lasts.
      const old = this.#token;
      if (!old || !isTransient(error) || Date.now() >= old.expiresAt) throw error;
      return { ...old, renewAt: Math.min(old.expiresAt, Date.now() + RENEW_AGAIN_AFTER_MS) };
    }
  }
}
