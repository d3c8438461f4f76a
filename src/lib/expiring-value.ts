/** Keeps the result of a read for a short time, or until its key changes. A read that fails is not kept. */
export class ExpiringValue<T> {
  readonly #lifetimeMs: number;
  #last: { readonly key: string; readonly at: number; readonly value: T } | undefined;

  constructor(lifetimeMs: number) {
    this.#lifetimeMs = lifetimeMs;
  }

  async get(key: string, read: () => Promise<T>): Promise<T> {
    const at = performance.now();
    if (this.#last?.key === key && at - this.#last.at < this.#lifetimeMs) return this.#last.value;
    const value = await read();
    this.#last = { key, at, value };
    return value;
  }
}
