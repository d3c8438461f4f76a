import { RolloutError } from "../lib/errors.ts";
import type { Goal, Observer, Outcome } from "./goal.ts";
import { Assignment } from "./loop/active-rollout.ts";
import { Loop } from "./loop/loop.ts";
import type { Rehearse } from "./loop/background-simulations.ts";
import { windDown } from "./loop/abort-cleanup.ts";
import type { Ports } from "./ports.ts";

export interface RunnerOptions {
  /** The cluster's name, for hooks. */
  readonly cluster: string;
  /** Aborting it stops the run at once. Only `ports.afterAbort` is used from then on. */
  readonly signal: AbortSignal;
  /** The least time between decisions, for a forecast that trades precision for speed. */
  readonly tickMs?: number | undefined;
  /** Absent in a run that is itself a rehearsal. */
  readonly rehearse?: Rehearse | undefined;
}

/** The one loop of a cluster. It takes the lock for the first pool that joins, and releases it after the last. */
export class Runner {
  readonly #ports: Ports;
  readonly #assignments = new Set<Assignment>();
  readonly #ended = new AbortController();
  readonly #finished = Promise.withResolvers<undefined>();
  readonly #loop: Loop;

  constructor(ports: Ports, { cluster, signal, tickMs, rehearse }: RunnerOptions) {
    this.#ports = ports;
    this.#loop = new Loop({
      ports,
      clusterName: cluster,
      tickMs,
      rehearse,
      assignments: this.#assignments,
      signal: this.#ended.signal,
      onOutcome: (assignment, outcome) => this.#conclude(assignment, outcome),
      onFatal: (error) => this.#fail(error),
    });
    const interrupt = (): void =>
      this.#fail(new RolloutError('The rollout was interrupted. Run "pulumi up" to go on.'));
    if (signal.aborted) interrupt();
    else signal.addEventListener("abort", interrupt, { signal: this.#ended.signal });
  }

  /** False once it has ended, after which a pool needs a new runner. */
  get accepting(): boolean {
    return !this.#ended.signal.aborted;
  }

  /** Resolves once it has ended and released the lock. */
  get finished(): Promise<void> {
    return this.#finished.promise;
  }

  /** Rejects only if the whole run fails. */
  async join(goal: Goal, observer: Observer): Promise<Outcome> {
    const { name } = goal.spec;
    if (!this.accepting) throw new RolloutError('The rollout was interrupted. Run "pulumi up" to go on.');
    if (this.#assignments.values().some(({ pool }) => pool === name)) {
      const message = `pool ${name} is declared twice for this cluster. Give each pool a name of its own.`;
      return { kind: "refused", faults: [{ path: "", message }] };
    }
    const assignment = new Assignment(goal, observer, this.#ports.clock.now());
    this.#assignments.add(assignment);
    // The set is empty only before the first pool, as the run ends with the last.
    if (this.#assignments.size === 1) this.#loop.start().catch((error: unknown) => this.#fail(error));
    else this.#loop.wake();
    return assignment.outcome.promise;
  }

  #conclude(assignment: Assignment, outcome: Outcome): void {
    if (!this.#assignments.delete(assignment)) return;
    // The last caller may exit as soon as it has its answer, so the lock goes first.
    if (this.#assignments.size === 0) this.#end(() => assignment.outcome.resolve(outcome));
    else assignment.outcome.resolve(outcome);
  }

  #fail(error: unknown): void {
    const assignments = [...this.#assignments];
    this.#assignments.clear();
    this.#end(() => assignments.forEach(({ outcome }) => outcome.reject(error)), assignments);
  }

  #end(answer: () => void, unfinished: readonly Assignment[] = []): void {
    if (!this.accepting) return;
    this.#ended.abort();
    void this.#leave(unfinished).then(() => {
      answer();
      this.#finished.resolve(undefined);
    });
  }

  async #leave(unfinished: readonly Assignment[]): Promise<void> {
    const { lock, afterAbort } = this.#ports;
    const pools = unfinished.map(({ pool }) => pool);
    // Without the lock, what is parked and fenced may be another runner's by now.
    if (afterAbort && pools.length > 0 && lock.state() === "held") {
      for (const text of await windDown(afterAbort(), pools)) unfinished[0]?.say({ level: "warning", text });
    }
    await lock.release();
  }
}
