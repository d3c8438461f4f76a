/** Steady HTTP requests to NodePorts. Each has a connection of its own, and none is tried again. */
import { get, type IncomingMessage } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";

const INTERVAL_MS = 50;
const TIMEOUT_MS = 10_000;

export interface Failure {
  readonly service: string;
  readonly sentAt: string;
  readonly error: string;
}

export interface TrafficCount {
  readonly sent: number;
  readonly failures: readonly Failure[];
}

/** Returns the body, and fails on any status but 200. */
export async function fetchOnce(url: string): Promise<Buffer> {
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    get(url, { agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) }, resolve).on("error", reject);
  });
  const body = await buffer(response);
  if (response.statusCode !== 200) throw new Error(`status ${String(response.statusCode)}`);
  return body;
}

/**
 * Sends 20 requests a second to each URL for as long as `work` runs. A request does not wait for the one before it, so
 * an outage counts in full.
 */
export async function underTraffic<Result>(
  urls: Readonly<Record<string, string>>,
  work: () => Promise<Result>,
): Promise<{ result: Result; traffic: TrafficCount }> {
  const failures: Failure[] = [];
  const requests: Promise<unknown>[] = [];
  const send = ([service, url]: [string, string]): Promise<unknown> => {
    const sentAt = new Date().toISOString();
    return fetchOnce(url).catch((error: unknown) => failures.push({ service, sentAt, error: String(error) }));
  };
  const working = work();
  const ended = working.then(
    () => true,
    () => true,
  );
  do requests.push(...Object.entries(urls).map(send));
  while (!(await Promise.race([ended, delay(INTERVAL_MS, false)])));
  await Promise.all(requests);
  return { result: await working, traffic: { sent: requests.length, failures } };
}
