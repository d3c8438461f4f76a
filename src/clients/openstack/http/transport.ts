import pRetry from "p-retry";
import { type Dispatcher, request } from "undici";
import { parseJson, readBytes, TooLargeError } from "../../../lib/bytes.ts";
import type { Env } from "../../../lib/env.ts";
import { isProxyUri, proxyFromVariables } from "../../../lib/proxy.ts";
import { RolloutError } from "../../../lib/errors.ts";
import { MAX_REPLY_BYTES } from "../../../lib/limits.ts";
import { addressOf, ConnectionError, type Reply, ReplyError } from "./reply.ts";
import { ServicePauses } from "./service-pauses.ts";
import { createDispatcher } from "../../../lib/http-dispatcher.ts";

export interface Tls {
  readonly ca?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  readonly rejectUnauthorized: boolean;
}

export interface HttpRequest {
  /** The service's name, for messages. */
  readonly service: string;
  readonly method: Dispatcher.HttpMethod;
  readonly url: URL;
  readonly headers?: Readonly<Record<string, string>>;
  /** URLSearchParams are sent as a form, and anything else as JSON. */
  readonly body?: unknown;
  /** With `false`, a redirect is a ReplyError. Otherwise it is followed on the same host. */
  readonly followsRedirects?: boolean;
  /** The roles that the service asks for, if `member` may not be enough. */
  readonly roles?: string | undefined;
  /**
   * A repeatable request does no harm if it is carried out twice. Any other is retried only if it certainly was not
   * carried out.
   */
  readonly repeatable: boolean;
}

export interface TransportOptions {
  readonly tls: Tls;
  readonly env: Env;
  readonly signal: AbortSignal;
  readonly firstRetryMs?: number;
}

const CONNECT_TIMEOUT_MS = 10_000;
const REPLY_TIMEOUT_MS = 60_000;
const CONNECTIONS_PER_HOST = 12;
const RETRIES = 3;
const MAX_REDIRECTS = 3;
const REDIRECTS = new Set([301, 302, 307, 308]);

function encodeBody(body: unknown): { type: string; text: string } | undefined {
  if (body instanceof URLSearchParams) return { type: "application/x-www-form-urlencoded", text: body.toString() };
  return body === undefined ? undefined : { type: "application/json", text: JSON.stringify(body) };
}

/** An error's text goes into our messages, and it may quote the request. */
const maskTokens = (text: string, headers: HttpRequest["headers"] = {}): string =>
  [headers["x-auth-token"], headers.authorization?.replace(/^\w+ /, "")].reduce<string>(
    (rest, token) => (token ? rest.replaceAll(token, "[token]") : rest),
    text,
  );

/** One cloud's connections, with its own TLS and proxy settings. */
export class Transport {
  /** There is one dispatcher for each proxy, and one for direct connections. */
  readonly #dispatchers = new Map<string | undefined, Dispatcher>();
  readonly #pauses = new ServicePauses();
  readonly #tls: Tls;
  readonly #env: Env;
  readonly #signal: AbortSignal;
  readonly #firstRetryMs: number;

  constructor({ tls, env, signal, firstRetryMs = 250 }: TransportOptions) {
    this.#tls = tls;
    this.#env = env;
    this.#signal = signal;
    this.#firstRetryMs = firstRetryMs;
  }

  /** Resolves with a successful reply. Any other is a ReplyError, and none at all a ConnectionError. */
  send(call: HttpRequest): Promise<Reply> {
    return pRetry(() => this.#sendFollowingRedirects(call), {
      retries: RETRIES,
      minTimeout: this.#firstRetryMs,
      randomize: true,
      signal: this.#signal,
      shouldRetry: ({ error }) =>
        (error instanceof ReplyError || error instanceof ConnectionError) &&
        error.transient &&
        (call.repeatable || !error.mayHaveActed),
    });
  }

  async close(): Promise<void> {
    await Promise.all(this.#dispatchers.values().map((dispatcher) => dispatcher.destroy()));
  }

  async #sendFollowingRedirects(call: HttpRequest): Promise<Reply> {
    let { url } = call;
    for (let hops = 0; ; hops++) {
      await this.#pauses.waitFor(call.service, this.#signal);
      const reply = await this.#sendOnce({ ...call, url });
      this.#pauses.record(reply);
      if (reply.status <= 300) return reply;
      const { location } = reply.headers;
      const target = REDIRECTS.has(reply.status) && typeof location === "string" ? URL.parse(location, url.href) : null;
      if (!target || call.followsRedirects === false || hops === MAX_REDIRECTS) throw new ReplyError(reply);
      if (target.origin !== call.url.origin) {
        throw new RolloutError(
          "CloudUnreachable",
          `${call.service} redirected ${addressOf(url)} to ${target.origin}, and credentials never follow a redirect ` +
            "to another host. If that host is right, put it in auth_url, discovery_endpoint or the service's endpoint override.",
        );
      }
      url = target;
    }
  }

  async #sendOnce({ service, method, url, headers, body, roles }: HttpRequest): Promise<Reply> {
    const about = `${method} ${addressOf(url)}`;
    const dispatcher = this.#dispatcherFor(url);
    const content = encodeBody(body);
    try {
      const response = await request(url, {
        method,
        dispatcher,
        headers: {
          accept: "application/json",
          "user-agent": "pulumi-node-rollout",
          ...(content && { "content-type": content.type }),
          ...headers,
        },
        body: content?.text ?? null,
        headersTimeout: REPLY_TIMEOUT_MS,
        bodyTimeout: REPLY_TIMEOUT_MS,
        // Each request gets its own signal, because many requests at once would exceed Node's limit on one signal's
        // listeners.
        signal: AbortSignal.any([this.#signal]),
      });
      const text = (await readBytes(response.body, MAX_REPLY_BYTES)).toString();
      const json = parseJson(response.statusCode > 300 ? maskTokens(text, headers) : text);
      return { service, about, status: response.statusCode, headers: response.headers, json, roles };
    } catch (error) {
      this.#signal.throwIfAborted();
      if (!(error instanceof TooLargeError)) throw new ConnectionError(service, about, error);
      throw new RolloutError(
        "CloudError",
        `${service}'s reply to ${about} is ${error.message}. Check that the address is ${service}'s.`,
      );
    }
  }

  #dispatcherFor(url: URL): Dispatcher {
    const proxy = proxyFromVariables(url, this.#env);
    const known = this.#dispatchers.get(proxy?.uri);
    if (known) return known;
    if (proxy && !isProxyUri(proxy.uri)) {
      throw new RolloutError(
        "CloudUnreachable",
        `The variable ${proxy.variable} is not an http://, https:// or socks5:// URL. Correct it.`,
      );
    }
    const connect = { ...this.#tls, timeout: CONNECT_TIMEOUT_MS };
    const dispatcher = createDispatcher({ proxyUri: proxy?.uri, connect, connections: CONNECTIONS_PER_HOST });
    this.#dispatchers.set(proxy?.uri, dispatcher);
    return dispatcher;
  }
}
