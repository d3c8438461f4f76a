/** Chooses the old nodes to drain. */
import type { Scheduler } from "../../scheduling/scheduler.ts";
import type { Pod } from "../../model/cluster.ts";
import { workloadIdOf } from "../../model/pods.ts";
import { localDataOf, staysInService } from "../scale-down/local-data.ts";
import { inCurrentZone } from "../gates/zones.ts";
import type { PoolContext } from "../pool-context.ts";
import { hasNode, isDrainStarted, isUp, type ServerWithNode, type Server } from "../pool-members.ts";
import { inServiceCounts } from "../readiness/in-service.ts";
import { waitOutGracePeriod } from "../scale-down/unreachable-nodes.ts";
import type { NodeDrain } from "./eviction-backlog.ts";
import type { WorkloadHealth } from "./workload-health.ts";
import { riskOf } from "./eviction-order.ts";
import { completionWaitOf } from "./completion-waits.ts";
import type { CordonOrder } from "./cordon-order.ts";
import { needsPlaceNow, podsToMove } from "./drain-rules.ts";

/** This many pods keep the scheduler busy, and are few enough to keep a decision short in any cluster. */
const MAX_LOOKAHEAD_PODS = 2000;
/** Each refill simulates the scheduling of every draining pod, so it is done in large steps. */
const REFILL_BELOW_PODS = 1200;
/** Only the nodes with the fewest pods are scored pod by pod. */
const MAX_SCORED_NODES = 200;
const COST = { pod: 1, stateful: 10, ordinal: 0.01, work: 10_000, noCanary: 1000, harm: 500 };

/** Estimates how long the node takes to empty. High ordinals are cheaper, so that they tend to go first. */
function costOf(pool: PoolContext, { node }: ServerWithNode, needsCanary: boolean): number {
  const { spec, snapshot } = pool;
  const { movable } = snapshot.cluster.loadOf(node.name);
  // A pod that would go down or lose its data is best left until the image is known to work.
  let isHarmful = localDataOf(pool).discarded.has(node.name);
  let cost = 0;
  let hasCanary = movable.size === 0;
  for (const [pod, replicas] of movable) {
    const risk = riskOf(pool, pod, replicas);
    hasCanary ||= risk < 1;
    isHarmful ||= risk >= 2;
    if (completionWaitOf(spec.rollout, pod)) cost += COST.work;
    else cost += pod.ordinal === undefined ? COST.pod : COST.stateful - Math.min(1, COST.ordinal * pod.ordinal);
  }
  return needsCanary ? cost + (hasCanary ? 0 : COST.noCanary) + (isHarmful ? COST.harm : 0) : cost;
}

export function cheapestFirst(
  pool: PoolContext,
  servers: readonly ServerWithNode[],
  needsCanary = false,
): ServerWithNode[] {
  const sorted = (list: readonly ServerWithNode[], by: (server: ServerWithNode) => number): ServerWithNode[] =>
    list
      .map((server) => ({ server, cost: by(server) }))
      .sort((a, b) => Number(a.server.established) - Number(b.server.established) || a.cost - b.cost)
      .map(({ server }) => server);
  const light = sorted(servers, ({ node }) => pool.snapshot.cluster.loadOf(node.name).movable.size);
  const scored = sorted(light.slice(0, MAX_SCORED_NODES), (server) => costOf(pool, server, needsCanary));
  return [...scored, ...light.slice(MAX_SCORED_NODES)];
}

/** Lists the pods whose replacements will have to be scheduled elsewhere. */
const podsToPlace = ({ snapshot, spec }: PoolContext, { node }: ServerWithNode): Pod[] =>
  podsToMove(snapshot.cluster, spec.rollout, node).filter((pod) => needsPlaceNow(snapshot.cluster, spec.rollout, pod));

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
    if (!this.#scheduler) {
      this.#scheduler = this.#newScheduler();
      for (const pod of this.#drainingPods) this.#scheduler.reserve(pod);
    }
    const scheduler = this.#scheduler;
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
}

export interface SelectionInput {
  readonly pool: PoolContext;
  readonly drains: readonly NodeDrain[];
  readonly capacityComing: boolean;
  readonly needsCanary: boolean;
}

/** Returns how many more working nodes may begin to drain. */
function drainSlotsOf({ pool, drains }: SelectionInput): number {
  const { bounds, membership } = pool;
  const { serving, draining } = inServiceCounts(pool);
  const byHooks = bounds.maxDraining - Math.max(Math.min(bounds.size, pool.operation.startSize) - serving, draining);
  const stalled = drains.filter((drain) => drain.stalled && isUp(drain.server)).length;
  const taken = membership.leaving.filter((server) => isDrainStarted(server) && isUp(server)).length - stalled;
  // While servers boot, the next nodes drain into the spare capacity of the new nodes that are ready.
  const early = pool.operation.target?.inPlace ? 0 : Math.min(bounds.booting, bounds.proven);
  return Math.min(byHooks, bounds.removable + early - taken);
}

/** A server that does no work needs no drain slot, but one with pods first gets its time to return. */
function selectIdleServers(pool: PoolContext, idle: readonly Server[]): Server[] {
  const chosen: Server[] = [];
  for (const server of idle) {
    const hasPods = hasNode(server) && podsToMove(pool.snapshot.cluster, pool.spec.rollout, server.node).length > 0;
    if (!hasPods || !waitOutGracePeriod(pool, server)) chosen.push(server);
  }
  return chosen;
}

/** A pod of low priority may be doing real work, so it keeps its room while new nodes will bring more. */
const mayDisplacePods = ({ pool, capacityComing }: SelectionInput): boolean =>
  !capacityComing && pool.bounds.unrequested <= 0;

/** Returns the servers whose drain should begin now. */
export function selectServers(selection: SelectionInput, capacity: SpareCapacity, order: CordonOrder): Server[] {
  const { pool, drains, capacityComing, needsCanary } = selection;
  const { membership, snapshot, spec } = pool;
  const waiting = inCurrentZone(pool, membership.leaving).filter(
    (server) => !isDrainStarted(server) && server.nodeState?.step !== "restoring" && !staysInService(pool, server),
  );
  const podsOn = ({ node }: ServerWithNode): Pod[] => podsToMove(snapshot.cluster, spec.rollout, node);
  const isWorking = (server: Server): server is ServerWithNode =>
    isUp(server) && (server.readiness === "serving" || podsOn(server).length > 0);
  const chosen = selectIdleServers(
    pool,
    waiting.filter((server): boolean => !isWorking(server)),
  );
  const slots = waiting.length > chosen.length && capacity.needsRefill() ? drainSlotsOf(selection) : 0;
  if (slots <= 0) return chosen;
  const candidates = cheapestFirst(pool, waiting.filter(isWorking), needsCanary);
  const fitting: Server[] = [];
  const mayDisplace = mayDisplacePods(selection);
  let heldBack = 0;
  for (const server of candidates) {
    if (!order.mayCordon(pool, server)) heldBack++;
    else if (capacity.tryReserve(podsToPlace(pool, server), { mayDisplace })) {
      fitting.push(server);
      order.recordCordon(pool, server);
    }
    if (fitting.length >= slots || capacity.isFull() || heldBack >= MAX_SCORED_NODES) break;
  }
  // Capacity may appear only as a node empties, or may lie on other old nodes, so one node always tries to drain.
  const isTrying =
    membership.leaving.some(({ nodeState }) => nodeState?.step === "preDrain") ||
    drains.some(({ pods, stalled, unschedulable }) => pods.length > 0 && (!stalled || unschedulable.length > 0));
  if (fitting.length > 0 || capacityComing || isTrying) return [...chosen, ...fitting];
  const first = candidates.slice(0, MAX_SCORED_NODES).find((server) => order.mayCordon(pool, server));
  if (!first) return chosen;
  order.recordCordon(pool, first);
  return [...chosen, first];
}
