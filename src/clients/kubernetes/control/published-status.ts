/**
 * Publishes each running pool's latest progress for `status`. It is sent with the renewals of the Lease, so it costs no
 * extra request and disappears with the runner. This is a stored format.
 */
import { z } from "zod";
import type { Progress } from "../../../engine/goal.ts";
import type { EventRecorder } from "../../../engine/ports.ts";
import { progressSchema } from "../../../engine/model/progress-schema.ts";
import { parseStored } from "../../../lib/versioned-json.ts";
import type { RawLease } from "../api-types.ts";

const ANNOTATION = "node-rollout/progress";
/** All waits together may have this many characters, because annotations over 256 KiB would fail the renewal. */
const MAX_WAITS_LENGTH = 24_000;
/** For the same reason, further pools have only their journals to show. */
const MAX_POOLS = 500;

const stored = z.object({ version: z.literal(1), at: z.number(), pools: z.record(z.string(), progressSchema) });

export interface PublishedStatus {
  /** This is the time of publication, by the runner's clock. */
  readonly at: number;
  readonly pools: ReadonlyMap<string, Progress>;
}

export function publishedStatusOf({ metadata }: RawLease): PublishedStatus | undefined {
  const published = parseStored(stored, metadata.annotations?.[ANNOTATION]);
  return published && { at: published.at, pools: new Map(Object.entries(published.pools)) };
}

export class StatusPublisher implements EventRecorder {
  readonly #pools = new Map<string, Progress>();

  onProgress(pool: string, latest: Progress): void {
    this.#pools.set(pool, latest);
  }

  onCancel(pool: string): void {
    this.#pools.delete(pool);
  }

  onOutcome(pool: string): Promise<undefined> {
    this.#pools.delete(pool);
    return Promise.resolve(undefined);
  }

  annotations(): Record<string, string> {
    const shown = [...this.#pools].slice(0, MAX_POOLS);
    const maxLength = MAX_WAITS_LENGTH / shown.flatMap(([, { waitingFor }]) => waitingFor).length;
    const pools = shown.map(
      ([pool, latest]) =>
        [pool, { ...latest, waitingFor: latest.waitingFor.map((wait) => wait.slice(0, maxLength)) }] as const,
    );
    return { [ANNOTATION]: JSON.stringify({ version: 1, at: Date.now(), pools: Object.fromEntries(pools) }) };
  }
}
