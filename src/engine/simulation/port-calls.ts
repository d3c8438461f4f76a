import type { ClusterPort, PoolDriver } from "../ports.ts";
import type { VirtualClock } from "./virtual-clock.ts";

export type CallKind =
  | `cluster.${keyof ClusterPort}`
  | `driver.${keyof PoolDriver}`
  | `journal.${"readAll" | "write" | "remove"}`
  | `lock.${"acquire" | "release"}`
  | `etcd.${"read" | "remove"}`
  | `controllers.${"list" | "park" | "release"}`
  | "hooks.run"
  | "diagnostics.save";

export interface PortCall {
  readonly kind: CallKind;
  /** The object that the call is about, such as a pod, a node or a group. */
  readonly subject: string;
  /** Its place among all the writes to this world, from 1. Undefined for a read. */
  readonly number: number | undefined;
  readonly phase: "before" | "after";
  /** The signal of the runner that made the call. */
  readonly signal: AbortSignal;
}

/** To fail a call, throw: "before" it then has no effect, and "after" only its reply is lost. */
export type Interceptor = (call: PortCall) => void;

export interface CallOptions {
  readonly kind: CallKind;
  readonly subject: string;
  readonly signal: AbortSignal;
  readonly latencyMs: number;
}

const READS: ReadonlySet<CallKind> = new Set([
  "cluster.version",
  "cluster.listNodes",
  "cluster.listVolumes",
  "cluster.listReleasedPods",
  "cluster.watch",
  "cluster.readNodes",
  "cluster.events",
  "controllers.list",
  "etcd.read",
  "driver.observe",
  "driver.readServer",
  "driver.consoleLog",
  "journal.readAll",
] as const);

/** Carries out every port call: it waits for half the latency, applies the effect, and waits for the other half. */
export class PortCalls {
  readonly counts: Partial<Record<CallKind, number>> = {};
  writes = 0;
  /** The call whose effect is being applied at this instant. */
  activeCall: CallKind | undefined;
  readonly #clock: VirtualClock;
  readonly #interceptors = new Map<Interceptor, { reads: boolean }>();

  constructor(clock: VirtualClock) {
    this.#clock = clock;
  }

  /** Returns a function that takes the interceptor away. */
  intercept(interceptor: Interceptor, { reads = false } = {}): () => void {
    this.#interceptors.set(interceptor, { reads });
    return () => void this.#interceptors.delete(interceptor);
  }

  async make<Result>({ kind, subject, signal, latencyMs }: CallOptions, effect: () => Result): Promise<Result> {
    await this.wait(Math.ceil(latencyMs / 2), signal);
    this.counts[kind] = (this.counts[kind] ?? 0) + 1;
    const number = READS.has(kind) ? undefined : ++this.writes;
    this.#runInterceptors({ kind, subject, number, signal, phase: "before" });
    signal.throwIfAborted();
    let result: Result;
    this.activeCall = kind;
    try {
      result = effect();
    } finally {
      this.activeCall = undefined;
    }
    this.#runInterceptors({ kind, subject, number, signal, phase: "after" });
    await this.wait(Math.floor(latencyMs / 2), signal);
    return result;
  }

  async wait(delayMs: number, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    await new Promise<void>((resolve) => this.#clock.after(delayMs, resolve));
    signal.throwIfAborted();
  }

  /**
   * Waits as `wait` does, but ends at once on an abort. Brief calls use `wait`, because a listener for each would cost
   * too much.
   */
  async waitAbortable(delayMs: number, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    // A derived signal keeps many concurrent waits from exceeding Node's limit on the listeners of one signal.
    const own = AbortSignal.any([signal]);
    await new Promise<void>((resolve) => {
      const cancel = this.#clock.after(delayMs, end);
      function end(): void {
        cancel();
        own.removeEventListener("abort", end);
        resolve();
      }
      own.addEventListener("abort", end);
    });
    signal.throwIfAborted();
  }

  #runInterceptors(call: PortCall): void {
    for (const [interceptor, { reads }] of this.#interceptors)
      if (reads || call.number !== undefined) interceptor(call);
  }
}
