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
  readonly isWrite: boolean;
  readonly phase: "before" | "after";
  /** The signal of the runner that made the call. */
  readonly signal: AbortSignal;
}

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
  "cluster.listDaemonSets",
  "cluster.listReleasedPods",
  "cluster.watch",
  "cluster.readNodes",
  "cluster.readPod",
  "cluster.events",
  "cluster.webhookDeniesEviction",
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
  /** These listeners are called just before and just after the effect of each call. */
  readonly onCall = new Set<(call: PortCall) => void>();
  /** The call whose effect is being applied at this instant. */
  activeCall: CallKind | undefined;
  readonly #clock: VirtualClock;

  constructor(clock: VirtualClock) {
    this.#clock = clock;
  }

  async make<Result>({ kind, subject, signal, latencyMs }: CallOptions, effect: () => Result): Promise<Result> {
    await this.wait(Math.ceil(latencyMs / 2), signal);
    this.counts[kind] = (this.counts[kind] ?? 0) + 1;
    const isWrite = !READS.has(kind);
    for (const listener of this.onCall) listener({ kind, subject, isWrite, signal, phase: "before" });
    signal.throwIfAborted();
    let result: Result;
    this.activeCall = kind;
    try {
      result = effect();
    } finally {
      this.activeCall = undefined;
    }
    for (const listener of this.onCall) listener({ kind, subject, isWrite, signal, phase: "after" });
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
}
