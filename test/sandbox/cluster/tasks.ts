import { ApiError } from "./api.ts";

const RETRY_MS = 200;

/** Background steps of the simulation, in named lanes. A lane runs one step at a time and has at most one waiting. */
export class Tasks {
  readonly #timers = new Map<string, NodeJS.Timeout>();
  readonly #running = new Map<string, Promise<void>>();
  readonly #latest = new Map<string, () => Promise<unknown>>();

  /** Replaces the lane's waiting step. A step that the API server fails is tried again. */
  schedule(lane: string, delayMs: number, step: () => Promise<unknown>): void {
    this.cancel(lane);
    this.#latest.set(lane, step);
    this.#timers.set(
      lane,
      setTimeout(() => this.#enqueue(lane, step), delayMs),
    );
  }

  cancel(lane: string): void {
    clearTimeout(this.#timers.get(lane));
    this.#timers.delete(lane);
    this.#latest.delete(lane);
  }

  /** Drops the waiting steps and lets the running ones end. */
  async clear(): Promise<void> {
    do {
      for (const lane of this.#latest.keys()) this.cancel(lane);
      await Promise.all(this.#running.values());
    } while (this.#latest.size > 0);
  }

  #enqueue(lane: string, step: () => Promise<unknown>): void {
    const run = (this.#running.get(lane) ?? Promise.resolve())
      .then(() => this.#attempt(lane, step))
      .finally(() => {
        if (this.#running.get(lane) === run) this.#running.delete(lane);
      });
    this.#running.set(lane, run);
  }

  async #attempt(lane: string, step: () => Promise<unknown>): Promise<void> {
    const isLatest = (): boolean => this.#latest.get(lane) === step;
    if (!isLatest()) return;
    const done = await step().then(() => true, isFinal);
    if (!isLatest()) return;
    if (done) this.cancel(lane);
    else this.schedule(lane, RETRY_MS, step);
  }
}

/** Returns true if the object is gone or was replaced, and false if a retry may help. Other errors are thrown. */
function isFinal(error: unknown): boolean {
  if (!(error instanceof Error && "code" in error)) throw error;
  if (!(error instanceof ApiError)) return false;
  if (error.code === 404 || error.code === 409 || error.message.includes("metadata.uid")) return true;
  if (error.code === 422) throw error;
  return false;
}
