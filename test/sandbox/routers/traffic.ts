import { setTimeout as delay } from "node:timers/promises";

export interface Tally {
  /** How many requests each node answered. */
  readonly answered: Readonly<Record<string, number>>;
  readonly failures: readonly string[];
}

export interface Traffic extends Tally {
  /** Resolves once the requests under way have ended. */
  stop(): Promise<Tally>;
}

const CLIENTS = 3;
const PAUSE_AFTER_FAILURE_MS = 30;

/** Sends one request after another from a few clients, and repeats none that fails. */
export function sendTraffic(url: string): Traffic {
  const answered: Record<string, number> = {};
  const failures: string[] = [];
  const stopping = new AbortController();
  async function request(): Promise<void> {
    const response = await fetch(url);
    const node = await response.text();
    if (!response.ok) throw new Error(`status ${response.status}`);
    answered[node] = (answered[node] ?? 0) + 1;
  }
  const clients = Array.from({ length: CLIENTS }, async () => {
    while (!stopping.signal.aborted) {
      await request().catch((error: unknown) => {
        failures.push(`${new Date().toISOString()} ${String(error)}`);
        return delay(PAUSE_AFTER_FAILURE_MS);
      });
    }
  });
  return {
    answered,
    failures,
    async stop() {
      stopping.abort();
      await Promise.all(clients);
      return { answered, failures };
    },
  };
}
