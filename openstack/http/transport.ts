import pRetry from "p-retry";
import { type Dispatcher, EnvHttpProxyAgent, request } from "undici";
import { RolloutError } from "../../rollout/errors.ts";
import { cloudFault, type Env } from "../credentials/files.ts";
import { addressOf, ConnectionError, type Reply, ReplyError } from "./reply.ts";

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
  readonly body?: unknown;
  /** Doing it twice does no harm. Anything else is sent again only if it certainly was not acted on. */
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

/** One cloud's connections, with its own TLS and proxy settings. */
export class Transport {
  readonly #http: Dispatcher;
  readonly #https: Dispatcher;
  readonly #signal: AbortSignal;
  readonly #firstRetryMs: number;

  constructor({ tls, env, signal, firstRetryMs = 250 }: TransportOptions) {
    // One agent for both schemes would send https through http_proxy, which OpenStack's own clients do not.
    this.#http = agentFor("http_proxy", env, tls);
    this.#https = agentFor("https_proxy", env, tls);
    this.#signal = signal;
    this.#firstRetryMs = firstRetryMs;
  }

  /** Resolves with a successful reply. Any other is a ReplyError, and none at all a ConnectionError. */
  send(call: HttpRequest): Promise<Reply> {
    return pRetry(() => this.#follow(call), {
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
    await Promise.all([this.#http.destroy(), this.#https.destroy()]);
  }

  async #follow(call: HttpRequest): Promise<Reply> {
    let { url } = call;
    for (let hops = 0; ; hops++) {
      const reply = await this.#exchange({ ...call, url });
      if (reply.status <= 300) return reply;
      const { location } = reply.headers;
      const target = REDIRECTS.has(reply.status) && typeof location === "string" ? URL.parse(location, url.href) : null;
      if (!target || hops === MAX_REDIRECTS) throw new ReplyError(reply);
      if (target.origin !== call.url.origin) {
        throw new RolloutError(
          `${call.service} redirected ${addressOf(url)} to ${target.origin}, and credentials never follow a redirect ` +
            "to another host. If that host is right, put it in auth_url or in the service's endpoint override.",
        );
      }
      url = target;
    }
  }

  async #exchange({ service, method, url, headers, body }: HttpRequest): Promise<Reply> {
    const about = `${method} ${addressOf(url)}`;
    try {
      const response = await request(url, {
        method,
        dispatcher: url.protocol === "https:" ? this.#https : this.#http,
        headers: {
          accept: "application/json",
          "user-agent": "pulumi-node-rollout",
          ...(body !== undefined && { "content-type": "application/json" }),
          ...headers,
        },
        body: body === undefined ? null : JSON.stringify(body),
        headersTimeout: REPLY_TIMEOUT_MS,
        bodyTimeout: REPLY_TIMEOUT_MS,
        // A signal of its own, as many requests at once would pass the limit on one signal's listeners.
        signal: AbortSignal.any([this.#signal]),
      });
      const text = await response.body.text();
      const token = headers?.["x-auth-token"];
      // An error's words go into our messages, and may quote the request.
      const json = parseJson(token && response.statusCode > 300 ? text.replaceAll(token, "[token]") : text);
      return { service, about, status: response.statusCode, headers: response.headers, json };
    } catch (error) {
      this.#signal.throwIfAborted();
      throw new ConnectionError(service, about, error);
    }
  }
}

function agentFor(variable: string, env: Env, tls: Tls): Dispatcher {
  const read = (name: string): string => env[name] ?? env[name.toUpperCase()] ?? "";
  const written = read(variable);
  const proxy = written === "" || written.includes("://") ? written : `http://${written}`;
  if (proxy !== "" && !URL.canParse(proxy)) throw cloudFault(`the variable ${variable} is not a URL. Correct it.`);
  const connect = { ...tls, timeout: CONNECT_TIMEOUT_MS };
  return new EnvHttpProxyAgent({
    httpProxy: proxy,
    httpsProxy: proxy,
    noProxy: read("no_proxy"),
    connect,
    requestTls: connect,
    connections: CONNECTIONS_PER_HOST,
  });
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
