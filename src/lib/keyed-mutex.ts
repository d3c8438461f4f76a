import PQueue from "p-queue";

/** Runs the tasks that have the same key one after another. */
export class KeyedMutex {
  readonly #queues = new Map<string, PQueue>();

  /** The signal only ends the wait for the task's turn. A task that has started keeps the key until it settles. */
  runExclusive<T>(key: string, task: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const queue = this.#queues.get(key) ?? new PQueue({ concurrency: 1 });
    this.#queues.set(key, queue);
    if (!signal) return queue.add(task);
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const giveUp = (): void => reject(signal.reason as Error);
      signal.addEventListener("abort", giveUp, { once: true });
      const start = (): Promise<T> => {
        signal.removeEventListener("abort", giveUp);
        signal.throwIfAborted();
        return task();
      };
      queue.add(start).then(resolve, reject);
    });
  }
}
