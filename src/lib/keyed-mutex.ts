import PQueue from "p-queue";

/** Runs the tasks that have the same key one after another. */
export class KeyedMutex {
  readonly #queues = new Map<string, PQueue>();

  runExclusive<T>(key: string, task: () => Promise<T>): Promise<T> {
    const queue = this.#queues.get(key) ?? new PQueue({ concurrency: 1 });
    this.#queues.set(key, queue);
    return queue.add(task);
  }
}
