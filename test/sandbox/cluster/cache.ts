import { setTimeout as delay } from "node:timers/promises";
import { until } from "../until.ts";
import { idOf, type Ref, type Stored } from "./kinds.ts";

export interface Listing<T> {
  readonly items: T[];
  /** etcd's revision, which orders changes across all kinds. */
  readonly revision: number;
}

export interface Source<T> {
  list(): Promise<Listing<T>>;
  watch(revision: number): AsyncIterable<{ type: string; object: T }>;
}

export type Listener<T> = (object: T, gone: boolean) => void;

export const revisionOf = (object: Stored): number => Number(object.metadata.resourceVersion);

/** All objects of one kind, kept current by a watch. */
export class Cache<T extends Stored> {
  readonly #source: Source<T>;
  readonly #objects = new Map<string, T>();
  readonly #listeners = new Set<Listener<T>>();
  #revision = 0;

  constructor(source: Source<T>) {
    this.#source = source;
  }

  async start(signal: AbortSignal): Promise<this> {
    await this.#relist();
    void this.#follow(signal);
    return this;
  }

  list(): T[] {
    return [...this.#objects.values()];
  }

  get(ref: Ref): T | undefined {
    return this.#objects.get(idOf(ref));
  }

  /** Returns the function that unsubscribes. */
  subscribe(listener: Listener<T>): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Resolves once the cache reflects what a fresh read shows. */
  async catchUp(): Promise<void> {
    const { items, revision } = await this.#source.list();
    const newest = items.reduce((max, item) => Math.max(max, revisionOf(item)), 0);
    const present = new Set(items.map((item) => item.metadata.uid));
    const isCurrent = (object: T): boolean => present.has(object.metadata.uid) || revisionOf(object) > revision;
    await until("a watch to catch up", () => this.#revision >= newest && this.#objects.values().every(isCurrent));
  }

  async #follow(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        await this.#consume();
      } catch (error) {
        // Network errors carry a code; anything else is a listener's bug and must not be hidden.
        if (!(error instanceof Error && "code" in error)) throw error;
        await delay(100);
      }
    }
  }

  async #consume(): Promise<void> {
    for await (const { type, object } of this.#source.watch(this.#revision)) {
      if (type === "ERROR") return this.#relist();
      this.#revision = revisionOf(object);
      if (type !== "BOOKMARK") this.#store(object, type === "DELETED");
    }
  }

  async #relist(): Promise<void> {
    const { items, revision } = await this.#source.list();
    const present = new Set(items.map((item) => item.metadata.uid));
    for (const object of this.list()) {
      if (present.has(object.metadata.uid)) continue;
      this.#store({ ...object, metadata: { ...object.metadata, resourceVersion: String(revision) } }, true);
    }
    for (const item of items) {
      if (this.get(item.metadata)?.metadata.resourceVersion !== item.metadata.resourceVersion) this.#store(item, false);
    }
    this.#revision = revision;
  }

  #store(object: T, gone: boolean): void {
    delete object.metadata.managedFields;
    if (gone) this.#objects.delete(idOf(object.metadata));
    else this.#objects.set(idOf(object.metadata), object);
    for (const listener of this.#listeners) listener(object, gone);
  }
}
