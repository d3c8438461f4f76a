import type { ClusterChange } from "../model/cluster.ts";
import type { SimulationEnv } from "./store.ts";

export interface Watcher {
  readonly signal: AbortSignal;
  readonly onChange: (change: ClusterChange) => void;
  readonly onHealth: (error: string | undefined) => void;
}

interface Batch {
  readonly dueAt: number;
  readonly changes: ClusterChange[];
}

/** Delivers changes late, and in order within each kind. */
export class Watches {
  readonly #env: SimulationEnv;
  /** Each watcher, with the changes that an outage has held back from it. */
  readonly #watchers = new Map<Watcher, ClusterChange[]>();
  #error: string | undefined;
  #isStalled = false;

  constructor(env: SimulationEnv) {
    this.#env = env;
  }

  open(watcher: Watcher): void {
    const { clock, store, timing } = this.#env;
    const latest = new Map<ClusterChange["kind"], Batch>();
    const enqueue = (change: ClusterChange): void => {
      const { kind } = change;
      const dueAt = clock.now() + (timing.watchLagByKind[kind] ?? timing.watchLagMs);
      const last = latest.get(kind);
      if (last && last.dueAt >= dueAt) return void last.changes.push(change);
      const batch = { dueAt, changes: [change] };
      latest.set(kind, batch);
      clock.after(dueAt - clock.now(), () => {
        if (latest.get(kind) === batch) latest.delete(kind);
        this.#deliver(watcher, batch.changes);
      });
    };
    for (const change of store.allObjects()) watcher.onChange(change);
    if (this.#error !== undefined) watcher.onHealth(this.#error);
    this.#watchers.set(watcher, []);
    store.onChange.add(enqueue);
    watcher.signal.addEventListener("abort", () => {
      this.#watchers.delete(watcher);
      store.onChange.delete(enqueue);
    });
  }

  /** Holds back all changes until `restore`. */
  interrupt(error = "the API server is unreachable"): void {
    this.#error = error;
    for (const watcher of this.#watchers.keys()) watcher.onHealth(error);
  }

  /** Holds back all changes until `restore`, without reporting an error. */
  stall(): void {
    this.#isStalled = true;
  }

  restore(): void {
    this.#error = undefined;
    this.#isStalled = false;
    for (const [watcher, held] of this.#watchers) {
      this.#deliver(watcher, held.splice(0));
      watcher.onHealth(undefined);
    }
  }

  #deliver(watcher: Watcher, changes: readonly ClusterChange[]): void {
    const held = this.#watchers.get(watcher);
    if (!held) return;
    for (const change of changes) {
      if (this.#error === undefined && !this.#isStalled) watcher.onChange(change);
      else held.push(change);
    }
  }
}
