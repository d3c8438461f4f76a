import { once } from "node:events";
import http, { type IncomingMessage, type ServerResponse } from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { buffer, text } from "node:stream/consumers";

export interface Call {
  /** "kubernetes", "management", or a type in Keystone's catalog. */
  readonly service: string;
  readonly method: string;
  /** With its query. */
  readonly path: string;
}

/** What becomes of one call. With no field set it passes untouched. */
export interface Treatment {
  /** The proxy answers with this status, and the service never sees the call. */
  readonly refuse?: number;
  /** The service carries out the call, and the proxy then cuts the connection. */
  readonly loseReply?: boolean;
  /** The proxy sends the call here instead. */
  readonly path?: string;
  readonly editReply?: (body: string) => string;
  readonly onReply?: (status: number) => void;
  readonly onData?: (chunk: string) => void;
}

/** A call is held for as long as its promise is pending. */
export type Rule = (call: Call) => Treatment | Promise<Treatment>;

export interface Watch {
  /** Passes on nothing more, and keeps the connection open. Calls back for each chunk that it withholds. */
  stall(onWithheld: () => void): void;
  end(): void;
}

export interface Upstream {
  readonly service: string;
  readonly url: string;
  readonly tls?: { readonly ca: string; readonly cert: string; readonly key: string };
}

export const isWatch = ({ path }: Call): boolean => path.includes("watch=true");
export const isWrite = ({ method }: Call): boolean => method !== "GET";

/** Stands between the product and each service, on loopback. The sandbox and the referee go around it. */
export class Proxies {
  readonly #rules = new Set<Rule>();
  /** The proxy calls this for each call that its service did not answer, or broke off. */
  onUnanswered: (() => void) | undefined;
  readonly watches = new Set<Watch>();
  readonly #awaitedReplies = new Map<Call, Promise<unknown>>();
  readonly #servers: http.Server[] = [];

  /** Returns the URL to give the product in place of the upstream's. */
  async add(upstream: Upstream): Promise<string> {
    const relay = (request: IncomingMessage, response: ServerResponse): void =>
      void this.#relay(upstream, request, response).catch(() => {
        this.onUnanswered?.();
        response.destroy();
      });
    const server = upstream.tls ? https.createServer(upstream.tls, relay) : http.createServer(relay);
    server.keepAliveTimeout = 0;
    this.#servers.push(server);
    await once(server.listen(0, "127.0.0.1"), "listening");
    const url = new URL(upstream.url);
    url.port = String((server.address() as AddressInfo).port);
    return url.href.replace(/\/$/, "");
  }

  /** Returns the function that takes the rule away again. */
  apply(rule: Rule): () => void {
    this.#rules.add(rule);
    return () => void this.#rules.delete(rule);
  }

  /** Resolves once the services have answered those of these calls that were passed on already. */
  async untilAnswered(isWanted: (call: Call) => boolean): Promise<void> {
    await Promise.allSettled([...this.#awaitedReplies].flatMap(([call, reply]) => (isWanted(call) ? [reply] : [])));
  }

  passAll(): void {
    this.#rules.clear();
  }

  stop(): void {
    for (const server of this.#servers) server.close().closeAllConnections();
  }

  async #relay(upstream: Upstream, request: IncomingMessage, response: ServerResponse): Promise<void> {
    const call = { service: upstream.service, method: request.method ?? "GET", path: request.url ?? "/" };
    const body = await buffer(request);
    const treatment: Treatment = {};
    for (const rule of [...this.#rules]) Object.assign(treatment, await rule(call));
    if (response.destroyed) return;
    if (treatment.refuse !== undefined) {
      const headers = { "Content-Type": "text/plain", ...(treatment.refuse === 429 && { "Retry-After": "1" }) };
      response.writeHead(treatment.refuse, headers).end(http.STATUS_CODES[treatment.refuse]);
      return;
    }
    const sent = send(upstream, { ...call, path: treatment.path ?? call.path }, request.headers, body);
    this.#awaitedReplies.set(call, sent);
    const reply = await sent.finally(() => this.#awaitedReplies.delete(call));
    const status = reply.statusCode ?? 502;
    treatment.onReply?.(status);
    if (isWatch(call) && status === 200) {
      this.#stream(reply, response, treatment);
    } else if (treatment.loseReply) {
      await buffer(reply);
      response.destroy();
    } else {
      const content = treatment.editReply ? Buffer.from(treatment.editReply(await text(reply))) : await buffer(reply);
      const headers = { ...reply.headers, "content-length": String(content.length) };
      delete headers["transfer-encoding"];
      response.writeHead(status, headers).end(content);
    }
  }

  #stream(reply: IncomingMessage, response: ServerResponse, { onData }: Treatment): void {
    let withhold: (() => void) | undefined;
    const watch: Watch = { stall: (onWithheld) => (withhold = onWithheld), end: () => response.end() };
    this.watches.add(watch);
    response.writeHead(200, reply.headers).flushHeaders();
    response.once("close", () => {
      this.watches.delete(watch);
      reply.destroy();
    });
    reply.on("data", (chunk: Buffer) => {
      onData?.(chunk.toString());
      if (withhold) withhold();
      else if (!response.writableEnded) response.write(chunk);
    });
    reply.once("end", () => response.end());
    reply.on("error", () => {
      if (!response.destroyed) this.onUnanswered?.();
      response.destroy();
    });
    if (response.destroyed) reply.destroy();
  }
}

// Only the plain services get a connection for each call: they close idle ones, which would add faults of our own.
const TLS_AGENT = new https.Agent({ keepAlive: true });

function send({ url, tls }: Upstream, call: Call, headers: object, body: Buffer): Promise<IncomingMessage> {
  const options = { method: call.method, path: call.path, headers: { ...headers } };
  return new Promise((resolve, reject) => {
    const request = tls
      ? https.request(url, { ...options, ca: tls.ca, agent: TLS_AGENT }, resolve)
      : http.request(url, { ...options, agent: false }, resolve);
    request.on("error", reject).end(body);
  });
}
