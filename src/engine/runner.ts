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

const interruptedError = (): RolloutError =>
  new RolloutError("Interrupted", "The rollout was interrupted.", { next: "rerun" });

/** The one loop of a cluster. It takes the lock for the first pool that joins, and releases it after the last. */
export class Runner {
  readonly #ports: Ports;
  readonly #rollouts = new Set<ActiveRollout>();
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
      rollouts: this.#rollouts,
      signal: this.#ended.signal,
      onOutcome: (rollout, outcome) => this.#finishRollout(rollout, outcome),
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

  /** Rejects only if the whole run fails. */
  async join(goal: Goal, observer: ProgressObserver): Promise<Outcome> {
    const { name } = goal.spec;
    if (!this.accepting) throw interruptedError();
    if (this.#rollouts.values().some(({ pool }) => pool === name)) {
      const message = `pool ${name} is declared twice for this cluster. Give each pool a name of its own.`;
      return { kind: "refused", faults: [{ path: "", message }] };
    }
    const rollout = new ActiveRollout(goal, observer, this.#ports.clock.now(), this.#ports.eventRecorders);
    this.#rollouts.add(rollout);
    // The set is empty only before the first pool, as the run ends with the last.
    if (this.#rollouts.size === 1) this.#loop.start().catch((error: unknown) => this.#fail(error));
    else this.#loop.wake();
    return rollout.outcome.promise;
  }

  #finishRollout(rollout: ActiveRollout, outcome: Outcome): void {
    if (!this.#rollouts.delete(rollout)) return;
    // The last caller may exit as soon as it has its answer, so the lock goes first.
    if (this.#rollouts.size === 0)
      this.#end(
        () => rollout.outcome.resolve(outcome),
        () => Promise.resolve(),
      );
    else rollout.outcome.resolve(outcome);
  }

  #fail(error: unknown): void {
    const rollouts = [...this.#rollouts];
    this.#rollouts.clear();
    this.#end(
      () => rollouts.forEach(({ outcome }) => outcome.reject(error)),
      () => this.#cleanUp(rollouts, error),
    );
  }

  #end(settleOutcomes: () => void, cleanUp: () => Promise<void>): void {
    if (!this.accepting) return;
    this.#ended.abort();
    void cleanUp().then(async () => {
      await this.#ports.lock.release();
      settleOutcomes();
      this.#finished.resolve(undefined);
    });
  }

  async #cleanUp(unfinished: readonly ActiveRollout[], error: unknown): Promise<void> {
    const { lock, afterAbort } = this.#ports;
    const [first] = unfinished;
    // Without the lock, the parked controllers and the tainted nodes may belong to another runner by now.
    if (!first || lock.state() !== "held") return;
    const published = unfinished.map((rollout) => rollout.publishProblem({ kind: "failed", ...problemOf(error) }));
    const pools = unfinished.map(({ pool }) => pool);
    for (const { reason, message } of afterAbort ? await cleanUpAfterAbort(afterAbort(), pools) : [])
      first.warn(reason, message);
    await Promise.all(published);
  }
}
