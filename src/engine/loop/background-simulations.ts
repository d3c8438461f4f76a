/** Simulates each goal beside the real run, so that the run gives the same warnings as a plan. */
import { traitsOf, asApplyGoal } from "../goal.ts";
import { messageOf, type Problem } from "../../lib/errors.ts";
import type { Goal } from "../goal.ts";
import type { Journal } from "../journal.ts";
import type { CloudView } from "../model/cloud.ts";
import type { ClusterChange } from "../model/cluster.ts";
import type { Clock } from "../ports.ts";
import type { ActiveRollout } from "./active-rollout.ts";
import { ClusterObjectStore } from "./object-store.ts";

/** A simulation normally takes a second or two. It has a time limit because it shares its thread with the run. */
const SIMULATION_TIMEOUT_MS = 30_000;

/** A cluster and its cloud, as they were read at one moment. */
export interface SimulationInput {
  readonly now: number;
  readonly apiVersion: string;
  /** Each object appears once. */
  readonly objects: readonly ClusterChange[];
  readonly cloud: CloudView;
  readonly journals: ReadonlyMap<string, Journal>;
}

/** Resolves to the reasons why each pool may fail. It is injected because a simulation itself runs this loop. */
export type Simulate = (
  input: SimulationInput,
  requests: readonly { readonly goal: Goal }[],
  signal: AbortSignal,
) => Promise<ReadonlyMap<string, readonly Problem[]>>;

export interface BackgroundSimulationsOptions {
  readonly simulate: Simulate;
  readonly rollouts: ReadonlySet<ActiveRollout>;
  readonly clock: Clock;
  readonly signal: AbortSignal;
}

/** No plan covers a guard's drain or `node-rollout replace`. */
const hasPlan = ({ goal }: ActiveRollout): boolean => traitsOf(goal).isPlanned && !asApplyGoal(goal)?.replace;

export class BackgroundSimulations {
  readonly #options: BackgroundSimulationsOptions;
  readonly #objects = new ClusterObjectStore();
  readonly #simulated = new WeakSet<ActiveRollout>();

  constructor(options: BackgroundSimulationsOptions) {
    this.#options = options;
  }

  observe(change: ClusterChange): void {
    this.#objects.apply(change);
  }

  /** Starts one simulation for all the pools that have joined since the last one. Nothing waits for it. */
  start(found: Omit<SimulationInput, "objects">): void {
    const planned = [...this.#options.rollouts].filter(hasPlan);
    const newRollouts = planned.filter((rollout) => !this.#simulated.has(rollout));
    if (newRollouts.length === 0) return;
    for (const rollout of newRollouts) this.#simulated.add(rollout);
    const input = { ...found, journals: new Map(found.journals), objects: this.#objects.list() };
    const requests = planned.map(({ goal }) => ({ goal }));
    void this.#simulateAndWarn(newRollouts, input, requests);
  }

  async #simulateAndWarn(
    newRollouts: readonly ActiveRollout[],
    input: SimulationInput,
    requests: readonly { readonly goal: Goal }[],
  ): Promise<void> {
    const { simulate, rollouts, clock, signal } = this.#options;
    const timeout = new AbortController();
    const cancel = clock.after(SIMULATION_TIMEOUT_MS, () => timeout.abort(new Error("It took too long.")));
    const warningsFor = await simulate(input, requests, AbortSignal.any([signal, timeout.signal])).then(
      (warnings) => (pool: string) => warnings.get(pool) ?? [],
      (error: unknown) => (): Problem[] => [
        { reason: "PlanIncomplete", message: `The rollout goes on without a dry run. ${messageOf(error)}` },
      ],
    );
    cancel();
    for (const rollout of newRollouts.filter((each) => rollouts.has(each))) {
      for (const { reason, message } of warningsFor(rollout.pool)) rollout.warn(reason, message);
    }
  }
}
