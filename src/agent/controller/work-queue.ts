import type { GuardApi } from "../../service/drain/requests.ts";
import type { PoolApi } from "../../service/requests.ts";

export type Engine = PoolApi & { readonly guards: GuardApi };

export interface WorkItem {
  /** An item with another id under the same name replaces the work that is running. */
  readonly id: string;
  /** Never rejects, and resolves soon after the signal aborts. */
  run(engine: Engine, signal: AbortSignal): Promise<void>;
}

/** Runs all of the agent's work on one engine, so that it shares the cluster's loop and lock. */
export class WorkQueue {
  readonly #connect: () => Engine;
  readonly #running = new Map<string, { readonly id: string; readonly done: Promise<void> }>();
  #session: { readonly engine: Engine; readonly ending: AbortController } | undefined;

  constructor(connect: () => Engine) {
    this.#connect = connect;
  }

  isRunning(name: string, id: string): boolean {
    return this.#running.get(name)?.id === id;
  }

  /** The loop cannot drop one pool, so a new request for one stops them all. The others go on from their journals. */
  async sync(desired: () => ReadonlyMap<string, WorkItem>): Promise<void> {
    if ([...desired()].some(([name, { id }]) => (this.#running.get(name)?.id ?? id) !== id)) await this.stop();
    for (const [name, work] of desired()) {
      if (this.#running.has(name)) continue;
      const { engine, ending } = (this.#session ??= { engine: this.#connect(), ending: new AbortController() });
      const done = work.run(engine, ending.signal).finally(() => this.#running.delete(name));
      this.#running.set(name, { id: work.id, done });
    }
  }

  /** Resolves once the cluster's lock is released. */
  async stop(): Promise<void> {
    const session = this.#session;
    this.#session = undefined;
    session?.ending.abort();
    await Promise.all([session?.engine.shutdown(), ...[...this.#running.values()].map(({ done }) => done)]);
  }
}
