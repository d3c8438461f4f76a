const NONE: ReadonlySet<never> = new Set();

/** Holds a set of values for each key. A key is removed together with its last value. */
export class Multimap<Value> {
  readonly #sets = new Map<string, Set<Value>>();

  get isEmpty(): boolean {
    return this.#sets.size === 0;
  }

  get(key: string): ReadonlySet<Value> {
    return this.#sets.get(key) ?? NONE;
  }

  keys(): Iterable<string> {
    return this.#sets.keys();
  }

  add(key: string, value: Value): void {
    const set = this.#sets.get(key);
    if (set) set.add(value);
    else this.#sets.set(key, new Set([value]));
  }

  delete(key: string, value: Value): void {
    const set = this.#sets.get(key);
    if (set?.delete(value) && set.size === 0) this.#sets.delete(key);
  }

  toggle(key: string, value: Value, present: boolean): void {
    if (present) this.add(key, value);
    else this.delete(key, value);
  }
}
