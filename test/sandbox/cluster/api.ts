import type { IncomingMessage } from "node:http";
import { Agent, request } from "node:https";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { Cache, type Listing } from "./cache.ts";
import { apiVersionOf, type Kind, type Manifest, pathOf, type Ref, type Resource, type Stored } from "./kinds.ts";

export interface Endpoint {
  readonly url: string;
  readonly ca: string;
  readonly token: string;
}

export interface Query {
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
}

export class ApiError extends Error {
  readonly code: number;

  constructor(code: number, message: string) {
    super(message);
    this.code = code;
  }
}

/** A `catch` handler that lets the given HTTP statuses pass. */
export const ignoring =
  (...codes: number[]) =>
  (error: unknown): undefined => {
    if (error instanceof ApiError && codes.includes(error.code)) return undefined;
    throw error;
  };

/** An API server that restarts drops its connections, and answers 403 until it has read its roles. */
export function ignoreOutage(error: unknown): undefined {
  const { code } = error as { code?: unknown };
  const isOutage =
    error instanceof ApiError ? error.code === 403 || error.code >= 500 : /^E(CONN|PIPE)/.test(String(code));
  if (isOutage) return undefined;
  throw error;
}

const JSON_TYPE = "application/json";

/** A small Kubernetes client for the sandbox and the tests. It shares no code with the product's. */
export class Api {
  readonly #endpoint: Endpoint;
  readonly #calls: Agent;
  readonly #watches: Agent;
  readonly #caches = new Map<Kind, Promise<unknown>>();
  readonly #closing = new AbortController();

  constructor(endpoint: Endpoint) {
    this.#endpoint = endpoint;
    this.#calls = new Agent({ ca: endpoint.ca, keepAlive: true, maxSockets: 24, timeout: 60_000 });
    this.#watches = new Agent({ ca: endpoint.ca });
  }

  async request<T = unknown>(method: string, path: string, body?: unknown, type = JSON_TYPE): Promise<T> {
    const response = await this.#send({ method, path, body, type, agent: this.#calls });
    return JSON.parse(await text(response)) as T;
  }

  async isHealthy(): Promise<boolean> {
    const reply = this.#send({ method: "GET", path: "/healthz", body: undefined, type: JSON_TYPE, agent: this.#calls });
    return (await reply.then(text, () => "")) === "ok";
  }

  get<K extends Kind>(kind: K, ref: Ref): Promise<Resource<K> | undefined> {
    return this.request<Resource<K>>("GET", pathOf(kind, ref)).catch(ignoring(404));
  }

  async list<K extends Kind>(kind: K, query: Query = {}): Promise<Resource<K>[]> {
    return (await this.listing(kind, query)).items;
  }

  async listing<K extends Kind>(kind: K, { namespace, ...selectors }: Query = {}): Promise<Listing<Resource<K>>> {
    const path = `${pathOf(kind, { namespace })}?${new URLSearchParams(selectors).toString()}`;
    const list = await this.request<Stored & { items: Resource<K>[] }>("GET", path);
    return { items: list.items, revision: Number(list.metadata.resourceVersion) };
  }

  create<K extends Kind>(manifest: Manifest<K>): Promise<Resource<K>> {
    const path = pathOf(manifest.kind, { namespace: manifest.metadata.namespace });
    return this.request("POST", path, { apiVersion: apiVersionOf(manifest.kind), ...manifest });
  }

  /** Creates or updates, by server-side apply. */
  apply<K extends Kind>(manifest: Manifest<K>): Promise<Resource<K>> {
    const path = `${pathOf(manifest.kind, manifest.metadata)}?fieldManager=sandbox&force=true`;
    const body = { apiVersion: apiVersionOf(manifest.kind), ...manifest };
    return this.request("PATCH", path, body, "application/apply-patch+yaml");
  }

  /** A JSON merge patch: null removes a key, and a list is replaced whole. */
  patch<K extends Kind>(kind: K, ref: Ref, patch: object, subresource?: string): Promise<Resource<K>> {
    return this.request("PATCH", pathOf(kind, ref, subresource), patch, "application/merge-patch+json");
  }

  /** Merges conditions by type, and fails with 409 or 422 if the name now belongs to another object. */
  async patchStatus(kind: Kind, { metadata }: Stored, status: object, { ifUnchanged = false } = {}): Promise<void> {
    const { uid, resourceVersion } = metadata;
    const patch = { metadata: { uid, ...(ifUnchanged && { resourceVersion }) }, status };
    await this.request("PATCH", pathOf(kind, metadata, "status"), patch, "application/strategic-merge-patch+json");
  }

  /** An object that is already gone counts as deleted. */
  async delete(kind: Kind, ref: Ref, options: object = {}): Promise<void> {
    await this.request("DELETE", pathOf(kind, ref), options).catch(ignoring(404));
  }

  async evict({ name, namespace }: Ref): Promise<void> {
    const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace } };
    await this.request("POST", pathOf("Pod", { name, namespace }, "eviction"), eviction);
  }

  /** The one cache of this kind, started on first use. */
  watch<K extends Kind>(kind: K): Promise<Cache<Resource<K>>> {
    const cache =
      this.#caches.get(kind) ??
      new Cache<Resource<K>>({
        list: () => this.listing(kind),
        watch: (revision) => this.#events(kind, revision),
      }).start(this.#closing.signal);
    this.#caches.set(kind, cache);
    return cache as Promise<Cache<Resource<K>>>;
  }

  close(): void {
    this.#closing.abort();
    this.#calls.destroy();
    this.#watches.destroy();
  }

  async *#events<K extends Kind>(kind: K, revision: number): AsyncGenerator<{ type: string; object: Resource<K> }> {
    const path = `${pathOf(kind)}?watch=true&allowWatchBookmarks=true&resourceVersion=${revision}`;
    const response = await this.#send({ method: "GET", path, type: JSON_TYPE, agent: this.#watches });
    try {
      for await (const line of createInterface({ input: response })) {
        yield JSON.parse(line) as { type: string; object: Resource<K> };
      }
    } finally {
      response.on("error", () => undefined).destroy();
    }
  }

  async #send(call: {
    method: string;
    path: string;
    body?: unknown;
    type: string;
    agent: Agent;
  }): Promise<IncomingMessage> {
    const { method, path, agent } = call;
    const body = call.body === undefined ? "" : JSON.stringify(call.body);
    const headers = {
      authorization: `Bearer ${this.#endpoint.token}`,
      "content-type": call.type,
      "content-length": Buffer.byteLength(body),
    };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request(this.#endpoint.url + path, { method, agent, headers }, resolve)
        .on("error", reject)
        .end(body);
    });
    const code = response.statusCode ?? 0;
    if (code >= 400) throw new ApiError(code, `${method} ${path} answered ${code}: ${await text(response)}`);
    return response;
  }
}
