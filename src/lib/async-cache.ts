/** Remembers what never changes. Callers at one moment share one read, and a read that fails is forgotten. */
export class Memo<T> {
  readonly #readings = new Map<string, Promise<T>>();

  get(key: string, read: () => Promise<T>): Promise<T> {
    let reading = this.#readings.get(key);
    if (!reading) {
      reading = read();
      this.#readings.set(key, reading);
      reading.catch(() => this.#readings.delete(key));
    }
    return reading;
  }
}
