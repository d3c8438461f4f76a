/** Rehearses each goal beside the run, so that the run warns of whatever the plan warns of. */
import { messageOf } from "../../lib/errors.ts";
import type { Scene, Task } from "../forecast/snapshot.ts";
import type { ClusterChange } from "../model/cluster.ts";
import type { Clock } from "../ports.ts";
import type { Assignment } from "./active-rollout.ts";
import { Inventory } from "./object-store.ts";

/** A rehearsal takes a second or two, and shares its thread with the run. */
const LIMIT_MS = 30_000;

/** Resolves to the reasons why each pool may fail, by pool. It is passed in because it runs this loop itself. */
export type Rehearse = (
  scene: Scene,
  tasks: readonly Task[],
  signal: AbortSignal,
) => Promise<ReadonlyMap<string, readonly string[]>>;

export interface RehearsalsOptions {
  readonly rehearse: Rehearse;
  readonly assignments: ReadonlySet<Assignment>;
  readonly clock: Clock;
  readonly signal: AbortSignal;
}

/** No plan covers a guard's drain or `node-rollout replace`. */
const hasPlan = ({ goal }: Assignment): boolean => !goal.drainOnly && !goal.replace;

export class Rehearsals {
  readonly #options: RehearsalsOptions;
  readonly #inventory = new Inventory();
  readonly #rehearsed = new WeakSet<Assignment>();

  constructor(options: RehearsalsOptions) {
    this.#options = options;
  }

  saw(change: ClusterChange): void {
    this.#inventory.apply(change);
  }

  /** Starts one rehearsal for all the pools that have joined since the last. Nothing waits for it. */
  start(found: Omit<Scene, "objects">): void {
    const planned = [...this.#options.assignments].filter(hasPlan);
    const newcomers = planned.filter((assignment) => !this.#rehearsed.has(assignment));
    if (newcomers.length === 0) return;
    for (const assignment of newcomers) this.#rehearsed.add(assignment);
    const scene = { ...found, journals: new Map(found.journals), objects: this.#inventory.list() };
    const tasks = planned.map(({ goal }) => ({ goal }));
    void this.#warn(newcomers, scene, tasks);
  }

  async #warn(newcomers: readonly Assignment[], scene: Scene, tasks: readonly Task[]): Promise<void> {
    const { rehearse, assignments, clock, signal } = this.#options;
    const overdue = new AbortController();
    const cancel = clock.after(LIMIT_MS, () => overdue.abort(new Error("It took too long.")));
    const reasonsFor = await rehearse(scene, tasks, AbortSignal.any([signal, overdue.signal])).then(
      (reasons) => (pool: string) => reasons.get(pool) ?? [],
      (error: unknown) => () => [`The rollout goes on without a rehearsal. ${messageOf(error)}`],
    );
    cancel();
    for (const assignment of newcomers.filter((each) => assignments.has(each))) {
      for (const text of reasonsFor(assignment.pool)) assignment.say({ level: "warning", text });
    }
  }
}
