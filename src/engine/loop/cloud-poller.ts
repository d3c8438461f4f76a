import { isTransient, type Problem, problemOf } from "../../lib/errors.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { CloudView } from "../model/cloud.ts";
import type { Clock, PoolDriver } from "../ports.ts";

const MIN_POLL_INTERVAL_MS = 300;
const MAX_POLL_INTERVAL_MS = 10_000;
/** The interval is this share of the time since the last change: after 20 quiet seconds, it is 2 seconds. */
const IDLE_BACKOFF_RATIO = 0.1;

/** The project's other servers are left out, because in a large project some always come and go. */
const fingerprint = ({ groups }: CloudView): string =>
  [...groups.values()].map(({ name, size, status, members }) => [name, size, status, members.length].join()).join(" ");

export interface CloudPollerOptions {
  readonly driver: PoolDriver;
  readonly clock: Clock;
  readonly cluster: ClusterView;
  readonly signal: AbortSignal;
  readonly tickMs: number | undefined;
  readonly onChange: (view: CloudView | undefined) => void;
  readonly onFatal: (error: unknown) => void;
}

/** The cloud sends no events, so the poller reads it often after a change and seldom while nothing changes. */
export class CloudPoller {
  view: CloudView | undefined;
  /** This is set while reads fail. */
  error: Problem | undefined;
  readonly #options: CloudPollerOptions;
  #next: PromiseWithResolvers<undefined> | undefined;
  #reading = false;
  #changedAt = 0;
  #cancel: (() => void) | undefined;

  constructor(options: CloudPollerOptions) {
    this.#options = options;
    options.signal.addEventListener("abort", () => {
      this.#cancel?.();
      this.#next?.resolve(undefined);
    });
  }

  /** Resolves after a reading that began after this call, or once the run ends. */
  refresh(): Promise<void> {
    if (this.#options.signal.aborted) return Promise.resolve();
    this.#changedAt = this.#options.clock.now();
    const next = (this.#next ??= Promise.withResolvers());
    if (!this.#reading) void this.#read();
    return next.promise;
  }

  async #read(): Promise<void> {
    const { driver, clock, cluster, signal, onChange, onFatal } = this.#options;
    const waiters = this.#next;
    this.#next = undefined;
    this.#reading = true;
    this.#cancel?.();
    const startedAt = clock.now();
    try {
      const view = await driver.observe([...cluster.nodes.values()]);
      if (!this.view || fingerprint(view) !== fingerprint(this.view)) this.#changedAt = clock.now();
      this.view = view;
      this.error = undefined;
    } catch (error) {
      this.error = problemOf(error);
      if (!isTransient(error)) onFatal(error);
    }
    this.#reading = false;
    waiters?.resolve(undefined);
    if (signal.aborted) return;
    onChange(this.view);
    // A cloud that is slow to answer gets a rest as long as the read.
    const readMs = clock.now() - startedAt;
    const intervalMs = Math.min(
      MAX_POLL_INTERVAL_MS,
      Math.max(
        MIN_POLL_INTERVAL_MS,
        this.#options.tickMs ?? 0,
        readMs,
        (clock.now() - this.#changedAt) * IDLE_BACKOFF_RATIO,
      ),
    );
    this.#cancel = clock.after(this.#hasWaiters() ? 0 : intervalMs, () => void this.#read());
  }

  #hasWaiters(): boolean {
    return this.#next !== undefined;
  }
}
