/** Chooses the old nodes to drain. */
import type { Scheduler } from "../../scheduling/scheduler.ts";
import type { Pod } from "../../model/cluster.ts";

import { localDataOf, staysInService } from "../scale-down/local-data.ts";
import type { PoolContext } from "../pool-context.ts";
import { hasNode, isDrainStarted, isUp, type ServerWithNode, type Server } from "../pool-members.ts";
import { inServiceCounts } from "../readiness/in-service.ts";
import { waitOutGracePeriod } from "../scale-down/unreachable-nodes.ts";
import type { NodeDrain } from "./eviction-backlog.ts";
import type { WorkloadHealth } from "./workload-health.ts";
import { riskOf } from "./eviction-order.ts";
import { podsToMove, completionWaitOf } from "./drain-rules.ts";

/** Enough pods in view to keep the scheduler busy, and few enough to keep a decision short in any cluster. */
const MAX_LOOKAHEAD_PODS = 2000;
/** Topping the horizon up costs a place for every pod in it, so it is done in large steps. */
const REFILL_BELOW_PODS = 1200;
/** Only the lightest nodes are priced pod by pod. */
const MAX_SCORED_NODES = 200;
const COST = { pod: 1, stateful: 10, ordinal: 0.01, work: 10_000, noCanary: 1000, harm: 500 };

/** Roughly how long the node takes to empty. High ordinals are cheaper, so that they tend to go first. */
function costOf(pool: PoolContext, { node }: ServerWithNode, needsCanary: boolean): number {
  const { spec, snapshot } = pool;
  const { movable } = snapshot.cluster.loadOf(node.name);
  // What would go down, or lose its data, is best left until the image has proved itself.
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

/** Those that will need a place elsewhere. */
const podsToPlace = ({ snapshot, spec }: PoolContext, { node }: ServerWithNode): Pod[] =>
  podsToMove(snapshot.cluster, spec.rollout, node).filter((pod) => pod.owner && !completionWaitOf(spec.rollout, pod));

/** The room on lasting nodes that is not yet owed to a drain. All pools draw on it. */
export class SpareCapacity {
  readonly #newScheduler: () => Scheduler;
  readonly #drainingPods: readonly Pod[];
  #scheduler: Scheduler | undefined;
  #lookaheadPods: number;

  constructor(newScheduler: () => Scheduler, pools: readonly PoolContext[], health: WorkloadHealth) {
    this.#newScheduler = newScheduler;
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

  /** True if all these pods have a place, which is then theirs. */
  tryReserve(pods: readonly Pod[]): boolean {
    this.#lookaheadPods += pods.length;
    if (pods.length === 0) return true;
    if (!this.#scheduler) {
      this.#scheduler = this.#newScheduler();
      for (const pod of this.#drainingPods) this.#scheduler.reserve(pod);
    }
    const scheduler = this.#scheduler;
    // A promise cannot be taken back, so look before making any.
    return pods.every((pod) => scheduler.find(pod)) && pods.every((pod) => scheduler.reserve(pod));
  }
}

export interface SelectionInput {
  readonly pool: PoolContext;
  readonly drains: readonly NodeDrain[];
  readonly capacityComing: boolean;
  readonly needsCanary: boolean;
}

/** How many more working nodes may begin to drain. */
function drainSlotsOf({ pool, drains }: SelectionInput): number {
  const { bounds, membership } = pool;
  const { serving, draining } = inServiceCounts(pool);
  const byHooks = bounds.maxDraining - Math.max(Math.min(bounds.size, pool.operation.startSize) - serving, draining);
  const stalled = drains.filter((drain) => drain.stalled && isUp(drain.server)).length;
  const taken = membership.leaving.filter((server) => isDrainStarted(server) && isUp(server)).length - stalled;
  // While servers boot, the next nodes drain into the spare room of those that are proven.
  const early = pool.operation.target?.inPlace ? 0 : Math.min(bounds.booting, bounds.proven);
  return Math.min(byHooks, bounds.removable + early - taken);
}

/** The servers whose drain should begin now. */
export function selectServers(selection: SelectionInput, capacity: SpareCapacity): Server[] {
  const { pool, drains, capacityComing, needsCanary } = selection;
  const { membership, snapshot, spec } = pool;
  const waiting = membership.leaving.filter(
    (server) => !isDrainStarted(server) && server.nodeState?.step !== "restoring" && !staysInService(pool, server),
  );
  const podsOn = ({ node }: ServerWithNode): Pod[] => podsToMove(snapshot.cluster, spec.rollout, node);
  const isWorking = (server: Server): server is ServerWithNode =>
    isUp(server) && (server.readiness === "serving" || podsOn(server).length > 0);
  const chosen: Server[] = [];
  for (const server of waiting.filter((each): boolean => !isWorking(each))) {
    const hasPods = hasNode(server) && podsOn(server).length > 0;
    if (!hasPods || !waitOutGracePeriod(pool, server)) chosen.push(server);
  }
  const slots = waiting.length > chosen.length && capacity.needsRefill() ? drainSlotsOf(selection) : 0;
  if (slots <= 0) return chosen;
  const candidates = cheapestFirst(pool, waiting.filter(isWorking), needsCanary);
  const fitting: Server[] = [];
  for (const server of candidates) {
    if (capacity.tryReserve(podsToPlace(pool, server))) fitting.push(server);
    if (fitting.length >= slots || capacity.isFull()) break;
  }
  // Room may appear only as a node empties, or lie on other old nodes: one node must try.
  const isTrying =
    membership.leaving.some(({ nodeState }) => nodeState?.step === "preDrain") ||
    drains.some(({ pods, stalled, unschedulable }) => pods.length > 0 && (!stalled || unschedulable.length > 0));
  return [...chosen, ...(fitting.length > 0 || capacityComing || isTrying ? fitting : candidates.slice(0, 1))];
}
