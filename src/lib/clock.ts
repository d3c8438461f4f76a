export interface Clock {
  now(): number;
  /** Calls back once, after pending I/O even when `delayMs` is 0. Returns a function that cancels the call. */
  after(delayMs: number, callback: () => void): () => void;
}

/** Resolves after a delay, or as soon as the signal aborts. It never rejects, so the caller checks the signal. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const end = (): void => {
      cancel();
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const cancel = clock.after(delayMs, end);
    signal?.addEventListener("abort", end);
  });
}
