/** Keeps a transformed copy of one resource current, by listing it and then watching it. */
import { isDeepStrictEqual } from "node:util";
import { isTransient, messageOf } from "../../../lib/errors.ts";
import type { KubeClient } from "../http/client.ts";
import { ApiError, hasCode, type ApiStatus } from "../http/errors.ts";
import { pathOf, type ResourceName } from "../http/paths.ts";
import type { RawObject } from "../api-types.ts";
import { backoffMs } from "../../../lib/backoff.ts";

export interface WatchTiming {
  /**
   * A watch that is silent for this long may have stalled, so it is opened again. That is not reported as an error.
   * Bookmarks normally come about once a minute, but none come while the server's cache of a quiet resource is older
   * than our list.
   */
  readonly idleTimeoutMs: number;
  /** A watch that takes longer than this to open is reported as unhealthy. */
  readonly openMs: number;
  readonly firstRetryMs: number;
  readonly maxRetryMs: number;
}

export const WATCH_TIMING: WatchTiming = { idleTimeoutMs: 90_000, openMs: 3000, firstRetryMs: 200, maxRetryMs: 5000 };

export interface InformerOptions<Item> {
  readonly resource: ResourceName;
  /** With this option the informer follows a single object, and needs no rights in other namespaces. */
  readonly only?: { readonly namespace: string; readonly name: string };
  /** An object for which this returns undefined counts as absent. */
  readonly transform: (raw: never) => Item | undefined;
  readonly onChange: (item: Item, removed: boolean) => void;
  readonly onHealth: (watchError: string | undefined) => void;
  readonly timing: WatchTiming;
}

interface CacheEntry<Item> {
  readonly uid: string;
  readonly item: Item;
}

type WatchEvent =
  | { readonly type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK"; readonly object: RawObject }
  | { readonly type: "ERROR"; readonly object: ApiStatus };

const keyOf = ({ metadata: { namespace = "", name } }: RawObject): string => `${namespace}/${name}`;

/**
 * A watch cannot resume if its resourceVersion has been compacted, or is ahead of a server that was restored from a
 * backup.
 */
const needsRelist = (error: unknown): boolean =>
  hasCode(error, 410) ||
  (error instanceof ApiError &&
    (error.status?.details?.causes?.some(({ reason }) => reason === "ResourceVersionTooLarge") ?? false));

export class Informer<Item> {
  readonly #api: KubeClient;
  readonly #options: InformerOptions<Item>;
  readonly #entries = new Map<string, CacheEntry<Item>>();
  readonly #path: string;
  readonly #filter: Record<string, string>;
  #resourceVersion: string | undefined;

  constructor(api: KubeClient, options: InformerOptions<Item>) {
    this.#api = api;
    this.#options = options;
    const { resource, only } = options;
    this.#path = pathOf(resource, { namespace: only?.namespace });
    this.#filter = only ? { fieldSelector: `metadata.name=${only.name}` } : {};
  }

  get(namespace: string, name: string): Item | undefined {
    return this.#entries.get(`${namespace}/${name}`)?.item;
  }

  items(): Item[] {
    return [...this.#entries.values()].map(({ item }) => item);
  }

  /** Resolves once all objects are reported and the watch is open. After that, only the signal ends it. */
  async start(signal: AbortSignal): Promise<void> {
    await this.#list(signal);
    await new Promise<void>((resolve, reject) => {
      this.#watchLoop(signal, resolve).catch(reject);
    });
  }

  async #watchLoop(signal: AbortSignal, onStarted: () => void): Promise<void> {
    const { resource, onHealth, timing } = this.#options;
    const progress = { started: false };
    let overdue: NodeJS.Timeout | undefined;
    const onOpen = (): void => {
      clearTimeout(overdue);
      progress.started = true;
      onHealth(undefined);
      onStarted();
    };
    for (let failures = 0; ; failures++) {
      const openedAt = performance.now();
      if (progress.started) {
        overdue = setTimeout(onHealth, timing.openMs, `The watch of ${resource} is waiting for the API server.`);
      }
      try {
        await this.#watch(this.#resourceVersion ?? (await this.#list(signal)), signal, onOpen);
        if (failures > 0 && performance.now() - openedAt < timing.maxRetryMs) {
          onHealth(`The watch of ${resource} keeps ending at once. Check the proxies before the API server.`);
        }
      } catch (error) {
        signal.throwIfAborted();
        if (needsRelist(error)) this.#resourceVersion = undefined;
        else if (!progress.started && !(isTransient(error) && failures < 4)) throw error;
        onHealth(`The watch of ${resource} is interrupted. ${messageOf(error)}`);
      } finally {
        clearTimeout(overdue);
      }
      if (performance.now() - openedAt >= timing.maxRetryMs) failures = 0;
      const longestMs = backoffMs({ firstMs: timing.firstRetryMs, maxMs: timing.maxRetryMs }, failures);
      // Each informer waits between half and all of that time, so that they do not all reconnect at once.
      await this.#api.sleep(Math.max(longestMs * (0.5 + Math.random() / 2), this.#api.transport.pauseMs));
    }
  }

  async #list(signal: AbortSignal): Promise<string> {
    signal.throwIfAborted();
    const { items, resourceVersion } = await this.#api.list(
      this.#path,
      (raw: RawObject) => [keyOf(raw), this.#entryOf(raw)] as const,
      this.#filter,
    );
    signal.throwIfAborted();
    const listed = new Map(items);
    for (const key of this.#entries.keys()) if (!listed.has(key)) this.#set(key, undefined);
    for (const [key, entry] of listed) this.#set(key, entry);
    this.#resourceVersion = resourceVersion;
    return resourceVersion;
  }

  async #watch(resourceVersion: string, signal: AbortSignal, onOpen: () => void): Promise<void> {
    const { resource, timing } = this.#options;
    const query = { ...this.#filter, watch: "true", allowWatchBookmarks: "true", resourceVersion };
    const call = { method: "GET", path: this.#path, query } as const;
    for await (const line of this.#api.transport.lines(call, { signal, idleTimeoutMs: timing.idleTimeoutMs, onOpen })) {
      signal.throwIfAborted();
      const { type, object } = JSON.parse(line) as WatchEvent;
      if (type === "ERROR") throw new ApiError(`the watch of ${resource}`, object.code ?? 500, object);
      if (type !== "BOOKMARK") this.#set(keyOf(object), type === "DELETED" ? undefined : this.#entryOf(object));
      this.#resourceVersion = object.metadata.resourceVersion;
    }
  }

  #entryOf(raw: RawObject): CacheEntry<Item> | undefined {
    const item = this.#options.transform(raw as never);
    return item === undefined ? undefined : { uid: raw.metadata.uid, item };
  }

  #set(key: string, entry: CacheEntry<Item> | undefined): void {
    const known = this.#entries.get(key);
    if (isDeepStrictEqual(known, entry)) return;
    if (known && known.uid !== entry?.uid) {
      this.#entries.delete(key);
      this.#options.onChange(known.item, true);
    }
    if (entry) {
      this.#entries.set(key, entry);
      this.#options.onChange(entry.item, false);
    }
  }
}
