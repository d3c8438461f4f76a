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
        this.deliver(watcher, batch.changes);
      });
    };
    for (const change of store.allObjects()) watcher.onChange(change);
    store.onChange.add(enqueue);
    watcher.signal.addEventListener("abort", () => store.onChange.delete(enqueue));
  }

  protected deliver(watcher: Watcher, changes: readonly ClusterChange[]): void {
    if (watcher.signal.aborted) return;
    for (const change of changes) watcher.onChange(change);
  }
}
