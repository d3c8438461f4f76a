export interface Backoff {
  readonly firstMs: number;
  readonly maxMs: number;
  /** Each delay is this many times the one before it. The default is 2. */
  readonly factor?: number;
}

/**
 * Returns the delay before a retry, where the first retry is number 0.
 * With `firstMs` 200 and `maxMs` 1000, retries 0 to 4 wait 200, 400, 800, 1000 and 1000 ms.
 */
export const backoffMs = ({ firstMs, maxMs, factor = 2 }: Backoff, retry: number): number =>
  Math.min(firstMs * factor ** retry, maxMs);
