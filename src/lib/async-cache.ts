/** Remembers what never changes. Callers at one moment share one read, and a read that fails is forgotten. */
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
