import { problemOf, RolloutError } from "../lib/errors.ts";
import type { Goal, ProgressObserver, Outcome } from "./goal.ts";
import { ActiveRollout } from "./loop/active-rollout.ts";
import { ReconcileLoop } from "./loop/loop.ts";
import type { Simulate } from "./loop/background-simulations.ts";
import { cleanUpAfterAbort } from "./loop/abort-cleanup.ts";
import type { Ports } from "./ports.ts";

export interface RunnerOptions {
  /** The cluster's name, for hooks. */
  readonly cluster: string;
  /** Aborting it stops the run at once. Only `ports.afterAbort` is used from then on. */
  readonly signal: AbortSignal;
  /** The least time between decisions, for a forecast that trades precision for speed. */
  readonly tickMs?: number | undefined;
  /** Runs a dry run beside the rollout. A run that is itself a simulation has none. */
  readonly simulate?: Simulate | undefined;
}

const isCancelled = ({ cancellation }: ActiveRollout): boolean => cancellation.signal.aborted;

const interruptedError = (): RolloutError =>
  new RolloutError("Interrupted", "The rollout was interrupted.", { next: "rerun" });

/** The one loop of a cluster. It takes the lock for the first pool that joins, and releases it after the last. */
export class Runner {
  readonly #ports: Ports;
  /** These pools have yet to get their answer, and the lock is kept while there is one. */
  readonly #joined = new Set<ActiveRollout>();
  /** The loop decides for these. They are the joined pools, less those that are cancelled or wait to rejoin. */
  readonly #active = new Set<ActiveRollout>();
  readonly #ended = new AbortController();
  readonly #finished = Promise.withResolvers<undefined>();
  readonly #loop: ReconcileLoop;

  constructor(ports: Ports, { cluster, signal, tickMs, simulate }: RunnerOptions) {
    this.#ports = ports;
    this.#loop = new ReconcileLoop({
      ports,
      clusterName: cluster,
      tickMs,
      simulate,
      rollouts: this.#active,
      signal: this.#ended.signal,
      onOutcome: (rollout, outcome) => this.#leave(rollout, () => rollout.outcome.resolve(outcome)),
      onFatal: (error) => this.#fail(error),
    });
    const interrupt = (): void => this.#fail(interruptedError());
    if (signal.aborted) interrupt();
    else signal.addEventListener("abort", interrupt, { signal: this.#ended.signal });
  }

  /** This is false once the run has ended, after which a pool needs a new runner. */
  get accepting(): boolean {
    return !this.#ended.signal.aborted;
  }

  /** Resolves once the run has ended and released the lock. */
  get finished(): Promise<void> {
    return this.#finished.promise;
  }

  /**
   * Rejects if the whole run fails, or once the signal has cancelled this pool. A cancelled pool keeps its journal, and
   * the other pools go on. It may join again at once, and then starts when the cancellation is complete.
   */
  async join(goal: Goal, observer: ProgressObserver, signal?: AbortSignal): Promise<Outcome> {
    if (signal?.aborted && this.#joined.size === 0) this.#fail(interruptedError());
    if (!this.accepting || signal?.aborted) throw interruptedError();
    const rollout = new ActiveRollout(goal, observer, this.#ports.clock.now(), this.#ports.eventRecorders);
    const earlier = [...this.#joined].filter(({ pool }) => pool === rollout.pool);
    if (!earlier.every(isCancelled)) {
      const message = `pool ${rollout.pool} is declared twice for this cluster. Give each pool a name of its own.`;
      return { kind: "refused", fieldErrors: [{ path: "", message }] };
    }
    this.#joined.add(rollout);
    const cancel = (): void => void this.#cancel(rollout).catch((error: unknown) => this.#fail(error));
    signal?.addEventListener("abort", cancel);
    if (earlier.length === 0) this.#activate(rollout);
    else void Promise.allSettled(earlier.map(({ outcome }) => outcome.promise)).then(() => this.#activate(rollout));
    // The set is empty only before the first pool, as the run ends with the last.
    if (this.#joined.size === 1) void this.#start();
    try {
      return await rollout.outcome.promise;
    } finally {
      signal?.removeEventListener("abort", cancel);
    }
  }

  async #start(): Promise<void> {
    await this.#loop.start().catch((error: unknown) => this.#fail(error));
    if (this.accepting) return;
    // The last pool may have been cancelled while the lock was still being taken.
    await this.finished;
    if (this.#ports.lock.state() === "held") await this.#ports.lock.release();
  }

  #activate(rollout: ActiveRollout): void {
    if (!this.#joined.has(rollout) || isCancelled(rollout)) return;
    this.#active.add(rollout);
    this.#loop.wake();
  }

  async #cancel(rollout: ActiveRollout): Promise<void> {
    const error = interruptedError();
    const wasActive = this.#active.delete(rollout);
    rollout.cancellation.abort(error);
    // An observer may abort in the middle of a decision, which has to start its actions before they can be awaited.
    await Promise.resolve();
    await this.#loop.waitUntilIdle(rollout);
    // The decision under way may have finished the pool, or the whole run may have failed.
    if (!this.#joined.has(rollout)) return;
    if (wasActive) {
      await this.#cleanUp([rollout], error, () => this.#ports);
      for (const recorder of this.#ports.eventRecorders ?? []) recorder.onCancel?.(rollout.pool);
    }
    this.#leave(rollout, () => rollout.outcome.reject(error));
    this.#loop.wake();
  }

  #leave(rollout: ActiveRollout, settleOutcome: () => void): void {
    this.#active.delete(rollout);
    if (!this.#joined.delete(rollout)) return;
    // The last caller may exit as soon as it has its answer, so the lock goes first.
    if (this.#joined.size === 0) this.#end(settleOutcome);
    else settleOutcome();
  }

  #fail(error: unknown): void {
    const rollouts = [...this.#joined];
    this.#joined.clear();
    this.#active.clear();
    this.#end(
      () => rollouts.forEach(({ outcome }) => outcome.reject(error)),
      () => this.#cleanUp(rollouts, error, this.#ports.afterAbort),
    );
  }

  #end(settleOutcomes: () => void, cleanUp = (): Promise<void> => Promise.resolve()): void {
    if (!this.accepting) return;
    this.#ended.abort();
    void cleanUp().then(async () => {
      await this.#ports.lock.release();
      settleOutcomes();
      this.#finished.resolve(undefined);
    });
  }

  async #cleanUp(unfinished: readonly ActiveRollout[], error: unknown, openPorts: Ports["afterAbort"]): Promise<void> {
    const [first] = unfinished;
    // Without the lock, the parked controllers and the tainted nodes may belong to another runner by now.
    if (!first || this.#ports.lock.state() !== "held") return;
    const published = unfinished.map((rollout) => rollout.publishProblem({ kind: "failed", ...problemOf(error) }));
    const pools = unfinished.map(({ pool }) => pool);
    const warnings = openPorts
      ? await cleanUpAfterAbort(openPorts(), pools, (pod) => this.#loop.notePodReturned(pod))
      : [];
    for (const { reason, message } of warnings) first.warn(reason, message);
    await Promise.all(published);
  }
}
