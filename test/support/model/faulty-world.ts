/** Extends the forecast's model with the faults that only tests inject. */
import type { ClusterChange } from "../../../src/engine/model/cluster.ts";
import type { LockState, Ports } from "../../../src/engine/ports.ts";
import { Lock } from "../../../src/engine/simulation/lock.ts";
import { type PortCall, PortCalls } from "../../../src/engine/simulation/port-calls.ts";
import type { VirtualClock } from "../../../src/engine/simulation/virtual-clock.ts";
import { type Watcher, Watches } from "../../../src/engine/simulation/watches.ts";
import { World, type WorldOptions } from "../../../src/engine/simulation/world.ts";
import { Autoscalers } from "./autoscalers.ts";
import { FaultyCloud } from "./faulty-cloud.ts";
import { FaultyEtcd } from "./faulty-etcd.ts";
import { FaultyKubelets } from "./faulty-kubelets.ts";
import { FaultyServers } from "./faulty-servers.ts";

export interface InterceptedCall extends PortCall {
  /** The call's position among all the writes to this world, from 1. It is undefined for a read. */
  readonly number: number | undefined;
}

class FaultyCalls extends PortCalls {
  writes = 0;

  constructor(clock: VirtualClock) {
    super(clock);
    this.onCall.add(({ isWrite, phase }) => {
      if (isWrite && phase === "before") this.writes += 1;
    });
  }

  /**
   * An interceptor fails a call by throwing. In the phase "before" the call then has no effect, and in "after" only its
   * reply is lost. Returns a function that removes the interceptor.
   */
  intercept(interceptor: (call: InterceptedCall) => void, { reads = false } = {}): () => void {
    const listener = (call: PortCall): void => {
      if (reads || call.isWrite) interceptor({ ...call, number: call.isWrite ? this.writes : undefined });
    };
    this.onCall.add(listener);
    return () => void this.onCall.delete(listener);
  }
}

class FaultyWatches extends Watches {
  /** Each watcher, with the changes that an outage has held back from it. */
  readonly #watchers = new Map<Watcher, ClusterChange[]>();
  #error: string | undefined;
  #isStalled = false;

  override open(watcher: Watcher): void {
    super.open(watcher);
    if (this.#error !== undefined) watcher.onHealth(this.#error);
    this.#watchers.set(watcher, []);
    watcher.signal.addEventListener("abort", () => this.#watchers.delete(watcher));
  }

  /** Reports an error, and holds back all changes until `restore`. */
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
      this.deliver(watcher, held.splice(0));
      watcher.onHealth(undefined);
    }
  }

  protected override deliver(watcher: Watcher, changes: readonly ClusterChange[]): void {
    if (this.#error === undefined && !this.#isStalled) return super.deliver(watcher, changes);
    for (const change of changes) this.#watchers.get(watcher)?.push(change);
  }
}

class FaultyLock extends Lock {
  get holder(): string | undefined {
    return this.current?.name;
  }

  /** Changes the lock's state from outside. "lost" leaves the lock free for the next runner. */
  force(state: LockState): void {
    const holder = this.current;
    if (!holder) return;
    holder.state = state;
    if (state === "lost") this.current = undefined;
    if (!holder.signal.aborted) holder.onChange();
  }
}

export class FaultyWorld extends World {
  declare readonly calls: FaultyCalls;
  declare readonly servers: FaultyServers;
  declare readonly cloud: FaultyCloud;
  declare readonly watches: FaultyWatches;
  declare readonly lock: FaultyLock;
  readonly autoscalers: Autoscalers;

  constructor(options?: WorldOptions) {
    super(options, {
      PortCalls: FaultyCalls,

      Kubelets: FaultyKubelets,
      Servers: FaultyServers,
      Cloud: FaultyCloud,
      Etcd: FaultyEtcd,
      Watches: FaultyWatches,
      Lock: FaultyLock,
    });
    this.autoscalers = new Autoscalers(this.calls);
  }

  override portsFor(signal: AbortSignal, options?: { graceful?: boolean }): Ports {
    return { ...super.portsFor(signal, options), controllers: this.autoscalers.portFor(signal) };
  }
}
