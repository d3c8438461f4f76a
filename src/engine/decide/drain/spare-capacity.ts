import type { Scheduler } from "../../scheduling/scheduler.ts";
import type { Pod } from "../../model/cluster.ts";
import { workloadIdOf } from "../../model/pods.ts";
import type { PoolContext } from "../pool-context.ts";
import { hasNode, isDrainStarted, type ServerWithNode } from "../pool-members.ts";
import { needsPlaceNow, podsToMove } from "./drain-rules.ts";
import type { WorkloadHealth } from "./workload-health.ts";

/** This many pods keep the scheduler busy, and are few enough to keep a decision short in any cluster. */
const MAX_LOOKAHEAD_PODS = 2000;
/** Each refill simulates the scheduling of every draining pod, so it is done in large steps. */
const REFILL_BELOW_PODS = 1200;

/** Lists the pods whose replacements will have to be scheduled elsewhere. */
export const podsToPlace = ({ snapshot, spec }: PoolContext, server: ServerWithNode): Pod[] =>
  podsToMove(snapshot.cluster, spec.rollout, server).filter((pod) =>
    needsPlaceNow(snapshot.cluster, spec.rollout, pod),
  );

/** Tracks the capacity of the staying nodes that no drain has reserved yet. All pools share it. */
export class SpareCapacity {
  readonly #newScheduler: () => Scheduler;
  readonly #health: WorkloadHealth;
  readonly #drainingPods: readonly Pod[];
  #scheduler: Scheduler | undefined;
  #lookaheadPods: number;

  constructor(newScheduler: () => Scheduler, pools: readonly PoolContext[], health: WorkloadHealth) {
    this.#newScheduler = newScheduler;
    this.#health = health;
    this.#drainingPods = pools
      .flatMap((pool) =>
        pool.membership.leaving
          .filter(isDrainStarted)
          .filter(hasNode)
          .flatMap((server) => podsToPlace(pool, server)),
      )
      .filter((pod) => pod.deletionDeadline === undefined && !health.isEvicted(pod));
    this.#lookaheadPods = this.#drainingPods.length;
  }

  needsRefill(): boolean {
    return this.#drainingPods.length < REFILL_BELOW_PODS && !this.isFull();
  }

  isFull(): boolean {
    return this.#lookaheadPods >= MAX_LOOKAHEAD_PODS;
  }

  /**
   * Reserves capacity for these pods, and returns true if all of them fit. With `mayDisplace` they may count on
   * preemption, and those that their workloads can spare need no room.
   */
  tryReserve(pods: readonly Pod[], { mayDisplace }: { readonly mayDisplace: boolean }): boolean {
    this.#lookaheadPods += pods.length;
    if (pods.length === 0) return true;
    const scheduler = (this.#scheduler ??= this.#schedulerAfterDrains());
    const needy = mayDisplace ? pods.filter((pod) => this.#health.spare(workloadIdOf(pod)) === 0) : pods;
    const reserve = (pod: Pod): boolean => {
      const placement = scheduler.place(pod);
      return placement !== undefined && (mayDisplace || placement.victims.length === 0);
    };
    // A reservation cannot be undone, so every pod is checked before any is reserved. A pod with an affinity may fit
    // only once another has its place, so it comes last.
    const { free = [], tied = [] } = Object.groupBy(needy, (pod) =>
      pod.constraints.affinity.length > 0 ? "tied" : "free",
    );
    return free.every((pod) => scheduler.find(pod)) && [...free, ...tied].every(reserve);
  }

  /** Returns a test of whether a pod fits in the room that the drains under way leave over. */
  leftover(): (pod: Pod) => boolean {
    // The nodes that were tried and did not fit have reserved some of that room, so the count starts afresh.
    const scheduler = this.#schedulerAfterDrains();
    return (pod) => scheduler.find(pod) !== undefined;
  }

  #schedulerAfterDrains(): Scheduler {
    const scheduler = this.#newScheduler();
    for (const pod of this.#drainingPods) scheduler.reserve(pod);
    return scheduler;
  }
}
