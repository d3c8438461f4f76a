/** Sends single requests to the API server over kept-alive connections. Redirects are never followed. */
import { addAbortListener } from "node:events";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { type Dispatcher, request } from "undici";
import { parseJson, readBytes, readLines, TooLargeError } from "../../../lib/bytes.ts";
import type { Env } from "../../../lib/env.ts";
import { errorCodeOf, transientError, RolloutError } from "../../../lib/errors.ts";
import { MAX_MESSAGE_BYTES, MAX_REPLY_BYTES } from "../../../lib/limits.ts";
import { CredentialProvider, impersonationHeadersOf } from "../kubeconfig/credentials.ts";
import { kubeconfigError } from "../kubeconfig/load.ts";
import type { KeyPair, RestConfig, Credential } from "../kubeconfig/rest-config.ts";
import { ApiError, ConnectionError, type ApiStatus } from "./errors.ts";
import type { Reason } from "../../../lib/reasons.ts";
import { createDispatcher } from "../../../lib/http-dispatcher.ts";

export interface ApiRequest {
  readonly method: "GET" | "POST" | "PATCH" | "DELETE";
  readonly path: string;
  readonly query?: Readonly<Record<string, string>>;
  /** The body of a PATCH is a JSON merge patch. */
  readonly body?: unknown;
}

/** This is our user agent, from which the API server takes the name of our field manager. */
export const CLIENT_NAME = "node-rollout";

/** The API server gives up on a request after 60 s. */
const REPLY_TIMEOUT_MS = 65_000;
const MAX_RETRY_AFTER_S = 32;
const STARTUP_GRACE_MS = 30_000;
const UNTRUSTED = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|ALERT_UNKNOWN_CA/;

const describeRequest = ({ method, path }: ApiRequest): string => `${method} ${path}`;

export class Transport {
  readonly #config: RestConfig;
  readonly #credentials: CredentialProvider;
  readonly #closing = new AbortController();
  /** There is one dispatcher for each client certificate, because an exec plugin can issue a new one during a run. */
  readonly #dispatchers = new Map<string | undefined, Dispatcher>();
  #everAccepted = false;
  #pausedUntil = 0;
  #lastOutageAt = -Infinity;

  constructor(config: RestConfig, env: Env) {
    this.#config = config;
    this.#credentials = new CredentialProvider(config, env, this.#closing.signal);
  }

  /** The time that is left of the pause which an overloaded server asked for with Retry-After. */
  get pauseMs(): number {
    return Math.max(this.#pausedUntil - performance.now(), 0);
  }

  async send<T>(call: ApiRequest, signal: AbortSignal): Promise<T> {
    try {
      const response = await this.#open(call, signal, REPLY_TIMEOUT_MS);
      const json = await jsonOf(response);
      if (typeof json === "object" && json !== null) return json as T;
      throw this.#configOrTransientError(
        "KubernetesUnreachable",
        `${this.#config.server} did not answer with JSON. Give the URL of a Kubernetes API server.`,
      );
    } catch (error) {
      throw this.#translateError(error, call, signal);
    }
  }

  /**
   * Calls `onOpen` once the server has accepted the request, and yields the reply's lines. It ends after
   * `idleTimeoutMs` without data.
   */
  async *lines(
    call: ApiRequest,
    options: { signal: AbortSignal; idleTimeoutMs: number; onOpen(): void },
  ): AsyncGenerator<string> {
    try {
      const { body } = await this.#open(call, options.signal, options.idleTimeoutMs);
      options.onOpen();
      yield* readLines(body, MAX_MESSAGE_BYTES);
    } catch (error) {
      if (errorCodeOf(error) !== "UND_ERR_BODY_TIMEOUT") throw this.#translateError(error, call, options.signal);
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all(this.#dispatchers.values().map((dispatcher) => dispatcher.destroy()));
  }

  async #open(call: ApiRequest, signal: AbortSignal, idleTimeoutMs: number): Promise<Dispatcher.ResponseData> {
    // Each request gets its own signal, because many requests at once would exceed Node's limit on one signal's
    // listeners.
    const own = AbortSignal.any([signal, this.#closing.signal]);
    for (let tries = 1; ; tries++) {
      own.throwIfAborted();
      const credential = await unlessAborted(this.#credentials.current(), own);
      const response = await unlessAborted(this.#request(call, credential, own, idleTimeoutMs), own);
      if (response.statusCode < 300) {
        this.#everAccepted = true;
        return response;
      }
      const error = await this.#recordFailure(call, response);
      // A webhook may deny with 401 too.
      if (error.code !== 401 || error.status?.message?.startsWith("admission webhook ")) throw error;
      this.#credentials.invalidate(credential);
      if (tries === 2) {
        const { server, user } = this.#config;
        throw this.#configOrTransientError(
          "KubernetesAuthFailed",
          `${server} does not accept the credentials of user "${user.name}". Renew them.`,
        );
      }
    }
  }

  #request(
    call: ApiRequest,
    credential: Credential,
    signal: AbortSignal,
    idleTimeoutMs: number,
  ): Promise<Dispatcher.ResponseData> {
    const { server, cluster, user } = this.#config;
    const { method, path, query, body } = call;
    const compressed = !cluster["disable-compression"] && !query?.watch;
    return request(server + path + (query ? `?${new URLSearchParams(query).toString()}` : ""), {
      method,
      dispatcher: this.#dispatcherFor(credential.keyPair),
      headers: {
        accept: "application/json",
        "accept-encoding": compressed ? "gzip" : "identity",
        "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json",
        "user-agent": CLIENT_NAME,
        authorization: credential.authorization,
        ...impersonationHeadersOf(user),
      },
      body: body === undefined ? null : JSON.stringify(body),
      headersTimeout: REPLY_TIMEOUT_MS,
      bodyTimeout: idleTimeoutMs,
      signal,
    });
  }

  #dispatcherFor(keyPair: KeyPair | undefined): Dispatcher {
    this.#closing.signal.throwIfAborted();
    const known = this.#dispatchers.get(keyPair?.cert);
    if (known) return known;
    const { tls, proxy } = this.#config;
    // With HTTP/1.1 each watch has its own connection, so a stalled watch can be dropped without affecting other
    // requests.
    const connect = { ...tls, ...keyPair, allowH2: false, keepAliveInitialDelay: 15_000 };
    const dispatcher = createDispatcher({ proxyUri: proxy?.href, connect, allowH2: false, keepAliveTimeout: 30_000 });
    this.#dispatchers.set(keyPair?.cert, dispatcher);
    return dispatcher;
  }

  async #recordFailure(call: ApiRequest, response: Dispatcher.ResponseData): Promise<ApiError> {
    const { statusCode: code, headers } = response;
    const json = (await jsonOf(response)) as ApiStatus | null | undefined;
    const status = json?.kind === "Status" ? json : undefined;
    if (code < 400) {
      const { server } = this.#config;
      const target = URL.parse(String(headers.location ?? ""), server)?.origin ?? "another address";
      throw this.#configOrTransientError(
        "KubernetesUnreachable",
        `${server} redirects to ${target}, and credentials never follow. Correct the server's URL.`,
      );
    }
    // A 429 with a Status comes from a disruption budget. Its Retry-After says nothing about load, so it pauses no
    // other request.
    if (code === 429 && !status) {
      const seconds = Math.min(Number(headers["retry-after"]) || 0, MAX_RETRY_AFTER_S);
      this.#pausedUntil = Math.max(this.#pausedUntil, performance.now() + seconds * 1000);
    }
    // A load balancer answers 502, 503 or 504 while it has no API server behind it.
    if (code >= 502) this.#lastOutageAt = performance.now();
    return new ApiError(describeRequest(call), code, status, performance.now() - this.#lastOutageAt < STARTUP_GRACE_MS);
  }

  /**
   * Blames the kubeconfig only if it has never worked. After a success, the same error points to an outage, such as one
   * of the identity service.
   */
  #configOrTransientError(reason: Reason, message: string): RolloutError {
    return this.#everAccepted ? transientError(reason, message) : kubeconfigError(message, reason);
  }

  #translateError(error: unknown, call: ApiRequest, signal: AbortSignal): unknown {
    if (signal.aborted) return signal.reason;
    if (this.#closing.signal.aborted)
      return new RolloutError("Interrupted", "The connection to Kubernetes has been closed.");
    if (error instanceof RolloutError) return error;
    const { server } = this.#config;
    if (error instanceof TooLargeError) {
      return new RolloutError(
        "KubernetesError",
        `${server} sent a reply to ${describeRequest(call)} that is ${error.message}. Check that it is a Kubernetes API server.`,
      );
    }
    const code = errorCodeOf(error) ?? "";
    if (UNTRUSTED.test(code) || code === "UND_ERR_PRX_TLS") {
      return this.#configOrTransientError(
        "KubernetesUnreachable",
        `TLS with ${server} failed (${code}). Check the certificate-authority, tls-server-name and client-certificate.`,
      );
    }
    if (code === "UND_ERR_INVALID_ARG") {
      return this.#configOrTransientError(
        "KubernetesAuthFailed",
        `No request can be sent to ${server}. Check the token for line breaks, and the proxy's login.`,
      );
    }
    this.#lastOutageAt = performance.now();
    return new ConnectionError(server, describeRequest(call), error);
  }
}

async function jsonOf({ body, headers }: Dispatcher.ResponseData): Promise<unknown> {
  // An error on either side of the pipeline is thrown when its output is read, so the callback has nothing to do.
  const plain = headers["content-encoding"] === "gzip" ? pipeline(body, createGunzip(), () => undefined) : body;
  return parseJson((await readBytes(plain, MAX_REPLY_BYTES)).toString());
}

/** Rejects as soon as the signal aborts, even if `work` is shared with other callers or is slow to notice the abort. */
function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const listener = addAbortListener(signal, () => reject(signal.reason as Error));
    void work.then(resolve, reject).finally(() => listener[Symbol.dispose]());
  });
}
