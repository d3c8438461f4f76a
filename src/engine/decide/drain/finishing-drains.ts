/**
 * With a small surge, only a node that is empty lets the next server boot. So where room is short, it goes to the
 * drains that can finish, and the others wait for the nodes that those will bring.
 */
import type { Pod } from "../../model/cluster.ts";
import { isLive } from "../../model/pods.ts";
import type { Scheduler } from "../../scheduling/scheduler.ts";
import type { PoolContext } from "../pool-context.ts";
import { isIndividuallyRemovable } from "../pool-members.ts";
import type { DataChecks } from "./data-checks.ts";
import type { DisruptionChecks } from "./disruption-checks.ts";
import { needsPlaceNow } from "./drain-rules.ts";
import type { NodeDrain, WorkloadBacklog } from "./eviction-backlog.ts";
import { isStuck } from "./eviction-blockers.ts";
import type { Placements } from "./placements.ts";
import type { WorkloadHealth } from "./workload-health.ts";

export interface FinishingContext {
  readonly placements: Placements;
  readonly health: WorkloadHealth;
  readonly disruptionChecks: DisruptionChecks;
  readonly dataChecks: DataChecks;
}

function stuckDrainsIn(
  { dataChecks, disruptionChecks }: FinishingContext,
  queues: readonly WorkloadBacklog[],
): Set<NodeDrain> {
  const stuck = new Set<NodeDrain>();
  for (const queue of queues) {
    for (const candidate of queue.candidates) {
      const blocker =
        dataChecks.evictionBlocker(candidate, queue) ?? disruptionChecks.evictionBlocker(candidate, queue);
      if (blocker && isStuck(blocker)) stuck.add(candidate.drain);
    }
  }
  return stuck;
}

export class FinishingDrains {
  readonly #drains = new Set<NodeDrain>();
  readonly #pools = new Set<PoolContext>();
  /** These pools have a drain that can finish, and that has yet to take all of its room. */
  readonly #poolsThatNeedRoom = new Set<PoolContext>();

  /** The drains that come first have the first claim. */
  constructor(context: FinishingContext, drains: readonly NodeDrain[], queues: readonly WorkloadBacklog[]) {
    const inWaves = drains.filter(({ pool, server }) => pool.bounds.unrequested > 0 && isIndividuallyRemovable(server));
    if (inWaves.length < 2) return;
    const stuck = stuckDrainsIn(context, queues);
    let scheduler: Scheduler | undefined;
    for (const drain of inWaves.filter((each) => !each.stalled && !stuck.has(each))) {
      const { snapshot, spec } = drain.pool;
      const isLeft = (pod: Pod): boolean => isLive(pod) && !context.health.isEvicted(pod);
      const pods = drain.pods.filter((pod) => isLeft(pod) && needsPlaceNow(snapshot.cluster, spec.rollout, pod));
      const room = (scheduler ??= context.placements.newScheduler());
      if (!pods.every((pod) => room.find(pod)) || !pods.every((pod) => room.reserve(pod))) continue;
      this.#drains.add(drain);
      this.#pools.add(drain.pool);
      if (pods.length > 0) this.#poolsThatNeedRoom.add(drain.pool);
    }
  }

  /** Tells whether a drain of this pool is on its way to freeing a server for the next boot. */
  freesServerIn(pool: PoolContext): boolean {
    return this.#pools.has(pool) && pool.bounds.removable > 0;
  }

  /** Tells whether this drain can count on room that other drains will bring. */
  bringsRoomFor(drain: NodeDrain): boolean {
    return this.freesServerIn(drain.pool) && !this.#drains.has(drain);
  }

  mustWaitForOthers(drain: NodeDrain): boolean {
    return this.#poolsThatNeedRoom.has(drain.pool) && !this.#drains.has(drain);
  }
}
