import { isTransient, messageOf } from "../../lib/errors.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { CloudView } from "../model/cloud.ts";
import type { Clock, PoolDriver } from "../ports.ts";

const FASTEST_MS = 300;
const SLOWEST_MS = 10_000;
/** The pause between readings, as a share of the time since anything last changed. */
const SLOWING = 0.1;

const outline = ({ groups, serverIds }: CloudView): string =>
  `${serverIds.size} ${[...groups.values()].map(({ name, size, status, members }) => [name, size, status, members.length].join()).join(" ")}`;

export interface CloudWatchOptions {
  readonly driver: PoolDriver;
  readonly clock: Clock;
  readonly cluster: ClusterView;
  readonly signal: AbortSignal;
  readonly tickMs: number | undefined;
  readonly onChange: (view: CloudView | undefined) => void;
  readonly onFatal: (error: unknown) => void;
}

/** The cloud sends no events, so it is read often after a change and seldom in a calm. */
export class CloudWatch {
  view: CloudView | undefined;
  /** Set while readings fail. */
  trouble: string | undefined;
  readonly #options: CloudWatchOptions;
  #next: PromiseWithResolvers<undefined> | undefined;
  #reading = false;
  #changedAt = 0;
  #cancel: (() => void) | undefined;

  constructor(options: CloudWatchOptions) {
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
    try {
      const view = await driver.observe([...cluster.nodes.values()]);
      if (!this.view || outline(view) !== outline(this.view)) this.#changedAt = clock.now();
      this.view = view;
      this.trouble = undefined;
    } catch (error) {
      this.trouble = messageOf(error);
      if (!isTransient(error)) onFatal(error);
    }
    this.#reading = false;
    waiters?.resolve(undefined);
    if (signal.aborted) return;
    onChange(this.view);
    const calmMs = Math.min(
      SLOWEST_MS,
      Math.max(FASTEST_MS, this.#options.tickMs ?? 0, (clock.now() - this.#changedAt) * SLOWING),
    );
    this.#cancel = clock.after(this.#isAwaited() ? 0 : calmMs, () => void this.#read());
  }

  #isAwaited(): boolean {
    return this.#next !== undefined;
  }
}
