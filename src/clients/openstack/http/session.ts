import { z } from "zod";
import { transientError, RolloutError } from "../../../lib/errors.ts";
import type { Credentials } from "../auth/credentials.ts";
import { cloudConfigError } from "../auth/clouds-yaml.ts";
import { endpointOf, type Project, regionOf, type ServiceKind } from "./endpoints.ts";
import { hasStatus, parseReply, type Reply, ReplyError } from "./reply.ts";
import type { HttpRequest, Transport } from "./transport.ts";

const endpoint = z.object({ interface: z.string(), url: z.string(), region: z.string().nullish() });
const loginReply = z.object({
  token: z.object({
    issued_at: z.string(),
    expires_at: z.string(),
    project: z.object({ id: z.string() }),
    catalog: z.array(z.object({ type: z.string(), endpoints: z.array(endpoint) })).default([]),
  }),
});

interface Token {
  readonly value: string;
  readonly renewAt: number;
  readonly project: Project;
}

const RENEW_AT_LIFETIME_FRACTION = 0.8;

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

  async endpoint(kind: ServiceKind): Promise<string> {
    const { project } = this.#token ?? (await this.#validToken());
    return endpointOf(kind, project, this.#credentials);
  }

  async region(kind: ServiceKind): Promise<string> {
    const { project } = this.#token ?? (await this.#validToken());
    return regionOf(kind, project, this.#credentials);
  }

  async send(call: HttpRequest): Promise<Reply> {
    const sendWith = ({ value }: Token): Promise<Reply> =>
      this.#transport.send({ ...call, headers: { ...call.headers, "x-auth-token": value } });
    const token = await this.#validToken();
    try {
      return await sendWith(token);
    } catch (error) {
      if (!hasStatus(error, 401)) throw error;
      // A 401 comes before the service acts, so even a write can be sent again.
      if (this.#token === token) this.#token = undefined;
      return sendWith(await this.#validToken());
    }
  }

  #validToken(): Promise<Token> {
    if (this.#token && Date.now() < this.#token.renewAt) return Promise.resolve(this.#token);
    this.#loggingIn ??= this.#logIn()
      .then((token) => (this.#token = token))
      .finally(() => (this.#loggingIn = undefined));
    return this.#loggingIn;
  }

  async #logIn(): Promise<Token> {
    const { authUrl, auth } = this.#credentials;
    const askedAt = Date.now();
    try {
      const url = new URL(`${authUrl}/auth/tokens`);
      const call = { service: "Keystone", method: "POST", url, body: { auth }, repeatable: true };
      const reply = await this.#transport.send(call);
      const { token } = parseReply(reply, loginReply);
      const value = reply.headers["x-subject-token"];
      if (typeof value !== "string")
        throw new RolloutError("CloudError", `Keystone's reply to ${reply.about} has no token.`);
      // Both times are Keystone's, so a wrong clock here does no harm.
      const lifetimeMs = Date.parse(token.expires_at) - Date.parse(token.issued_at);
      const project = { id: token.project.id, catalog: token.catalog };
      return { value, project, renewAt: askedAt + lifetimeMs * RENEW_AT_LIFETIME_FRACTION };
    } catch (error) {
      throw this.#translateLoginError(error);
    }
  }

  /** Keystone's error text is left out, because it can quote the request, which holds the password. */
  #translateLoginError(error: unknown): unknown {
    const { source, method, authUrl } = this.#credentials;
    if (!(error instanceof RolloutError)) return error;
    if (!(error instanceof ReplyError)) {
      const message = `cannot log in with ${source}. ${error.message}`;
      return error.transient
        ? transientError(error.reason, `cloud: ${message}`)
        : cloudConfigError(message, error.reason);
    }
    const answer = `Keystone at ${authUrl} answered ${error.status} to the ${method} from ${source}.`;
    if (error.transient) return transientError(error.reason, `${answer} Try again later.`);
    const check =
      method === "password"
        ? "the user name, the password, the project and their domains"
        : "the credential's id and secret, and that it has not expired or been deleted";
    return cloudConfigError(`${answer} Check ${error.status === 401 ? check : `the auth URL, and then ${check}`}.`);
  }
}
