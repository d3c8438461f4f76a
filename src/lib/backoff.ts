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

/**
 * Returns the delay before the next poll, which is a tenth of the time waited so far, within the limits. After 3 s the
 * next poll comes 300 ms later, so polling makes a wait at most a tenth longer than it had to be.
 */
export const pollDelayMs = ({ firstMs, maxMs }: Omit<Backoff, "factor">, waitedMs: number): number =>
  Math.min(Math.max(firstMs, waitedMs / 10), maxMs);
