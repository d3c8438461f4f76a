import PQueue from "p-queue";
import pRetry from "p-retry";
import { isTransient, RolloutError } from "../../../lib/errors.ts";
import { MAX_PAGES } from "../../../lib/limits.ts";
import { hasCode, ignoring, isNotFound } from "./errors.ts";
import type { ApiRequest, Transport } from "./transport.ts";
import { sleep } from "../../../lib/clock.ts";
import { monotonicClock } from "../../../lib/system-clock.ts";
import type { RawReply } from "../api-types.ts";
import type { SendRequest, TypedCall } from "./generated-apis.ts";

export interface ListResult<Item> {
  readonly items: Item[];
  readonly resourceVersion: string;
}

interface Page<Raw> {
  readonly metadata: { readonly resourceVersion: string; readonly continue?: string };
  readonly items: Raw[] | null;
}

/** The API server does not throttle an administrator's requests, so the client limits them itself. */
const CONCURRENCY = 24;
const PAGE_SIZE = 500;
const RETRIES = 4;
const LIST_TRIES = 3;

let generatedApis: Promise<typeof import("./generated-apis.ts")> | undefined;

/** All requests of one client share a concurrency limit and an abort signal. */
export class KubeClient {
  readonly transport: Transport;
  readonly signal: AbortSignal;
  readonly #queue = new PQueue({ concurrency: CONCURRENCY });
  readonly #firstRetryMs: number;

  constructor(transport: Transport, signal: AbortSignal, firstRetryMs = 200) {
    this.transport = transport;
    this.signal = signal;
    this.#firstRetryMs = firstRetryMs;
  }

  /** Makes a typed request. By default it goes through `send`, so the request must be safe to repeat. */
  async call<Model>(
    call: TypedCall<Model>,
    send: SendRequest = (request) => this.send(request),
  ): Promise<RawReply<Model>> {
    const { runTypedCall } = await (generatedApis ??= import("./generated-apis.ts"));
    return runTypedCall(call, send);
  }

  /** Makes a typed request, and never retries it. */
  callOnce<Model>(call: TypedCall<Model>): Promise<RawReply<Model>> {
    return this.call(call, (request) => this.sendOnce(request));
  }

  /** Makes a typed read, and returns undefined if there is no such object. */
  find<Model>(call: TypedCall<Model>): Promise<RawReply<Model> | undefined> {
    return this.call(call).catch(ignoring(isNotFound));
  }

  sendOnce<T>(call: ApiRequest): Promise<T> {
    return this.#queue.add(async () => {
      while (this.transport.pauseMs > 0) await this.sleep(this.transport.pauseMs);
      return this.transport.send<T>(call, this.signal);
    });
  }

  /** Retries transient errors, so the request must be safe to repeat. */
  send<T>(call: ApiRequest): Promise<T> {
    return pRetry(() => this.sendOnce<T>(call), {
      retries: RETRIES,
      minTimeout: this.#firstRetryMs,
      randomize: true,
      signal: AbortSignal.any([this.signal]),
      shouldRetry: ({ error }) => isTransient(error),
    });
  }

  /**
   * Reads an object by path, and returns undefined if there is none. A preview and `status` read in this way, so that
   * they need not load the generated classes.
   */
  get<T>(path: string): Promise<T | undefined> {
    return this.send<T>({ method: "GET", path }).catch(ignoring(isNotFound));
  }

  /**
   * Lists a consistent snapshot. Each page is transformed as it arrives to save memory, and an object for which
   * `transform` returns undefined is left out.
   */
  async list<Item>(
    path: string,
    transform: (raw: never) => Item | undefined,
    query: ApiRequest["query"] = {},
  ): Promise<ListResult<Item>> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.#readPages(path, transform, query);
      } catch (error) {
        // A 410 means that etcd compacted the list's snapshot between two pages, so the list starts again.
        if (!hasCode(error, 410) || tries === LIST_TRIES) throw error;
      }
    }
  }

  async sleep(ms: number): Promise<void> {
    await sleep(monotonicClock, ms, AbortSignal.any([this.signal]));
    this.signal.throwIfAborted();
  }

  async #readPages<Item>(
    path: string,
    transform: (raw: never) => Item | undefined,
    query: ApiRequest["query"],
  ): Promise<ListResult<Item>> {
    const items: Item[] = [];
    const visited = new Set<string | undefined>();
    for (let token: string | undefined; !visited.has(token) && visited.size < MAX_PAGES;) {
      visited.add(token);
      const paging = { limit: String(PAGE_SIZE), ...(token && { continue: token }) };
      const page: Page<never> = await this.send({ method: "GET", path, query: { ...query, ...paging } });
      for (const raw of page.items ?? []) {
        const item = transform(raw);
        if (item !== undefined) items.push(item);
      }
      token = page.metadata.continue;
      if (!token) return { items, resourceVersion: page.metadata.resourceVersion };
    }
    throw new RolloutError(
      "KubernetesError",
      `Kubernetes' list of ${path} never ends. Check for a proxy that drops the query.`,
    );
  }
}
