/** Caches values that never change. Concurrent callers share one read, and a read that fails is not cached. */
export class AsyncCache<T> {
  readonly #promises = new Map<string, Promise<T>>();

  get(key: string, read: () => Promise<T>): Promise<T> {
    let promise = this.#promises.get(key);
    if (!promise) {
      promise = read();
      this.#promises.set(key, promise);
      promise.catch(() => this.#promises.delete(key));
    }
    return promise;
  }
}
