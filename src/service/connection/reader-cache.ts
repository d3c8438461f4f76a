import { ACCESS_KEYS } from "../../config/keys.ts";
import type { Adapters, ConnectionConfig } from "./adapters.ts";
import { ClusterReader } from "./cluster-reader.ts";

interface CachedReader {
  readonly reader: ClusterReader;
  users: number;
  cancelExpiry?: () => void;
}

/** A reader is told the cluster in each call, so every other key counts. */
const keyOf = ({ access, env, cwd }: ConnectionConfig): string =>
  JSON.stringify([ACCESS_KEYS.map((key) => (key === "cluster" ? "" : access[key])), cwd, env]);

/** Runs `work` with a reader of its own, and closes the reader afterwards. */
export async function withClusterReader<T>(
  adapters: Adapters,
  connectionConfig: ConnectionConfig,
  signal: AbortSignal,
  work: (reader: ClusterReader) => Promise<T>,
): Promise<T> {
  const reader = new ClusterReader(adapters, connectionConfig, signal);
  try {
    return await work(reader);
  } finally {
    await reader.close();
  }
}

/** Shares a reader among requests with the same credentials that overlap, or follow within `lingerMs`. */
export class ClusterReaderCache {
  readonly #adapters: Adapters;
  readonly #signal: AbortSignal;
  readonly #ttlMs: number;
  readonly #entries = new Map<string, CachedReader>();

  constructor(adapters: Adapters, signal: AbortSignal, ttlMs: number) {
    this.#adapters = adapters;
    this.#signal = signal;
    this.#ttlMs = ttlMs;
  }

  async use<T>(connectionConfig: ConnectionConfig, work: (reader: ClusterReader) => Promise<T>): Promise<T> {
    const key = keyOf(connectionConfig);
    const entry = this.#entries.get(key) ?? {
      reader: new ClusterReader(this.#adapters, connectionConfig, this.#signal),
      users: 0,
    };
    this.#entries.set(key, entry);
    entry.cancelExpiry?.();
    entry.users++;
    try {
      return await work(entry.reader);
    } finally {
      if (--entry.users === 0) this.#release(key, entry);
    }
  }

  /** Drops what has been read, so that the next request reads again. */
  invalidate(): void {
    for (const [key, entry] of this.#entries) this.#drop(key, entry);
  }

  #release(key: string, entry: CachedReader): void {
    if (this.#ttlMs === 0 || this.#entries.get(key) !== entry) this.#drop(key, entry);
    else entry.cancelExpiry = this.#adapters.clock.after(this.#ttlMs, () => this.#drop(key, entry));
  }

  #drop(key: string, entry: CachedReader): void {
    if (this.#entries.get(key) === entry) this.#entries.delete(key);
    entry.cancelExpiry?.();
    if (entry.users === 0) void entry.reader.close();
  }
}
