import PQueue from "p-queue";

/** One read and the write that follows from it at a time, so that two nodes never count on each other to serve. */
export class KeyedMutex {
  readonly #queues = new Map<string, PQueue>();

  runExclusive<T>(key: string, task: () => Promise<T>): Promise<T> {
    const queue = this.#queues.get(key) ?? new PQueue({ concurrency: 1 });
    this.#queues.set(key, queue);
    return queue.add(task);
  }
}
