import type { GuardApi, PoolApi } from "../../service/index.ts";

export type Engine = PoolApi & { readonly guards: GuardApi };

export interface WorkItem {
  /** An item with another id under the same name replaces the work that is running. */
  readonly id: string;
  /** Never rejects, and resolves soon after the signal aborts. */
  run(engine: Engine, signal: AbortSignal): Promise<void>;
}

interface RunningWork {
  readonly id: string;
  readonly cancellation: AbortController;
  readonly done: Promise<void>;
}

/** Runs all of the agent's work on one engine, so that it shares the cluster's loop and lock. */
export class WorkQueue {
  readonly #connect: () => Engine;
  readonly #onCancelled: () => void;
  readonly #running = new Map<string, RunningWork>();
  #engine: Engine | undefined;

  /** `onCancelled` is called when cancelled work has ended, after which `sync` can start its successor. */
  constructor(connect: () => Engine, onCancelled: () => void) {
    this.#connect = connect;
    this.#onCancelled = onCancelled;
  }

  isRunning(name: string, id: string): boolean {
    return this.#running.get(name)?.id === id;
  }

  /** Starts new work, and cancels work that has been replaced. It waits for neither, so that reports keep going out. */
  sync(desired: ReadonlyMap<string, WorkItem>): void {
    for (const [name, work] of desired) {
      const running = this.#running.get(name);
      if (!running) this.#start(name, work);
      else if (running.id !== work.id) running.cancellation.abort();
    }
  }

  /** Resolves once the cluster's lock is released. */
  async stop(): Promise<void> {
    const [engine, running] = [this.#engine, [...this.#running.values()]];
    this.#engine = undefined;
    for (const { cancellation } of running) cancellation.abort();
    await Promise.all([engine?.shutdown(), ...running.map(({ done }) => done)]);
  }

  #start(name: string, work: WorkItem): void {
    const cancellation = new AbortController();
    const done = work.run((this.#engine ??= this.#connect()), cancellation.signal).finally(() => {
      this.#running.delete(name);
      if (cancellation.signal.aborted) this.#onCancelled();
    });
    this.#running.set(name, { id: work.id, cancellation, done });
  }
}
