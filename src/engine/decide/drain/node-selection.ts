/** Chooses the old nodes to drain. */
import type { Pod } from "../../model/cluster.ts";
import { staysInService } from "../scale-down/local-data.ts";
import { growsItsWaves } from "../bounds.ts";
import { inCurrentZone } from "../gates/zones.ts";
import type { PoolContext } from "../pool-context.ts";
import { hasNode, isDrainStarted, isUp, type ServerWithNode, type Server } from "../pool-members.ts";
import { inServiceCounts } from "../readiness/in-service.ts";
import { spareNodesAmong } from "../scale-down/spare-nodes.ts";
import { waitOutGracePeriod } from "../scale-down/unreachable-nodes.ts";
import type { NodeDrain } from "./eviction-backlog.ts";
import type { CordonOrder } from "./cordon-order.ts";
import { podsToMove } from "./drain-rules.ts";
import { cheapestFirst, DrainWave, MAX_SCORED_NODES } from "./node-order.ts";
import type { Placements } from "./placements.ts";
import { podsToPlace, type SpareCapacity } from "./spare-capacity.ts";

export interface SelectionInput {
  readonly pool: PoolContext;
  readonly drains: readonly NodeDrain[];
  readonly capacityComing: boolean;
  readonly needsCanary: boolean;
  readonly placements: Placements;
}

/** Returns how many more working nodes may begin to drain, and how many of those need no check for spare room. */
function drainSlotsOf({ pool, drains }: SelectionInput): { slots: number; unchecked: number } {
  const { bounds, membership } = pool;
  const { serving, draining } = inServiceCounts(pool);
  const byHooks = bounds.maxDraining - Math.max(Math.min(bounds.size, pool.operation.startSize) - serving, draining);
  const stalled = drains.filter((drain) => drain.stalled && !drain.awaitsNewNode && isUp(drain.server)).length;
  const taken = membership.leaving.filter((server) => isDrainStarted(server) && isUp(server)).length - stalled;
  // While servers boot, the next nodes drain into the spare capacity of the new nodes that are ready.
  const early = pool.operation.target?.inPlace ? 0 : Math.min(bounds.booting, bounds.proven);
  const slots = Math.min(byHooks, Math.max(bounds.removableIfSpared, bounds.removable + early) - taken);
  if (!growsItsWaves(pool.plan.state.goal, pool.operation.target)) return { slots, unchecked: slots };
  return { slots, unchecked: Math.max(0, bounds.removable + (bounds.isBelowSize ? 0 : early) - taken) };
}

/** A server that does no work needs no drain slot, but one with pods first gets its time to return. */
function selectIdleServers(pool: PoolContext, idle: readonly Server[]): Server[] {
  const chosen: Server[] = [];
  for (const server of idle) {
    const hasPods = hasNode(server) && podsToMove(pool.snapshot.cluster, pool.spec.rollout, server).length > 0;
    if (!hasPods || !waitOutGracePeriod(pool, server)) chosen.push(server);
  }
  return chosen;
}

/** A pod of low priority may be doing real work, so it keeps its room while new nodes will bring more. */
const mayDisplacePods = ({ pool, capacityComing }: SelectionInput): boolean =>
  !capacityComing && pool.bounds.unrequested <= 0;

/** Nothing can happen before a new node is ready, so no drain that could finish would lose its room to another. */
const isWaitingForBoot = ({ pool: { bounds, membership }, drains, needsCanary }: SelectionInput): boolean =>
  bounds.booting > 0 &&
  !needsCanary &&
  membership.removing.length === 0 &&
  drains.every(({ stalled }) => stalled) &&
  !membership.leaving.some(({ nodeState }) => nodeState?.step === "preDrain");

/** No further server waits for a node to empty, so it no longer matters which drain gets the room. */
const isLastWave = ({ pool: { bounds }, needsCanary }: SelectionInput): boolean =>
  bounds.unrequested <= 0 && bounds.size > 0 && !needsCanary;

interface WaveOptions {
  readonly candidates: readonly ServerWithNode[];
  readonly slots: number;
}

/**
 * Picks the nodes whose pods all fit. While servers boot, other nodes may then move the pods that fit in the room left
 * over, so that their longest workloads are under way by the time that the rest have a place.
 */
function selectWave(
  selection: SelectionInput,
  { candidates, slots }: WaveOptions,
  capacity: SpareCapacity,
  order: CordonOrder,
): Server[] {
  const { pool, drains, needsCanary } = selection;
  const wave = new DrainWave(pool, { needsCanary, slots });
  for (const { server } of drains) wave.add(server);
  const chosen = new Set<ServerWithNode>();
  const chooseWhere = (isWanted: (pods: Pod[]) => boolean, among: readonly ServerWithNode[]): void => {
    let heldBack = 0;
    for (const server of slots < among.length ? wave.quickestFirst(among) : among) {
      if (!order.mayCordon(pool, server)) heldBack++;
      else if (isWanted(podsToPlace(pool, server))) {
        chosen.add(server);
        wave.add(server);
        order.recordCordon(pool, server);
      }
      if (chosen.size >= slots || capacity.isFull() || heldBack >= MAX_SCORED_NODES) return;
    }
  };
  chooseWhere((pods) => capacity.tryReserve(pods, { mayDisplace: mayDisplacePods(selection) }), candidates);
  // A pod that found no free room would take that of a pod of low priority.
  if (chosen.size > 0 || selection.placements.mayPreempt) return [...chosen];
  if (!isWaitingForBoot(selection) && !isLastWave(selection)) return [];
  const fits = capacity.leftover();
  chooseWhere((pods) => pods.some(fits), candidates.slice(0, MAX_SCORED_NODES));
  return [...chosen];
}

/** A drain that waits for a Job still has its other pods to place, and a further cordon would take their room. */
const mayNeedOldNodes = ({ pods, stalled, moving, unschedulable }: NodeDrain): boolean =>
  pods.length > 0 && (!stalled || moving || unschedulable.length > 0);

/** Returns the servers whose drain should begin now. */
export function selectServers(selection: SelectionInput, capacity: SpareCapacity, order: CordonOrder): Server[] {
  const { pool, drains, capacityComing, needsCanary } = selection;
  const { membership, snapshot, spec } = pool;
  const waiting = inCurrentZone(pool, membership.leaving).filter(
    (server) => !isDrainStarted(server) && server.nodeState?.step !== "restoring" && !staysInService(pool, server),
  );
  const podsOn = (server: ServerWithNode): Pod[] => podsToMove(snapshot.cluster, spec.rollout, server);
  const isWorking = (server: Server): server is ServerWithNode =>
    isUp(server) && (server.readiness === "serving" || podsOn(server).length > 0);
  const chosen = selectIdleServers(
    pool,
    waiting.filter((server): boolean => !isWorking(server)),
  );
  if (waiting.length === chosen.length || !capacity.needsRefill()) return chosen;
  const { slots, unchecked } = drainSlotsOf(selection);
  if (slots <= 0) return chosen;
  const candidates = cheapestFirst(pool, waiting.filter(isWorking), needsCanary);
  const wave = selectWave(selection, { candidates, slots }, capacity, order);
  const alreadyGoing = membership.leaving.filter(isDrainStarted);
  const fitting = spareNodesAmong(pool, selection.placements, { candidates: wave, unchecked, alreadyGoing });
  // Capacity may appear only as a node empties, or may lie on other old nodes, so one node always tries to drain.
  const isTrying =
    membership.leaving.some(({ nodeState }) => nodeState?.step === "preDrain") || drains.some(mayNeedOldNodes);
  if (fitting.length > 0 || capacityComing || isTrying || unchecked === 0) return [...chosen, ...fitting];
  const first = candidates.slice(0, MAX_SCORED_NODES).find((server) => order.mayCordon(pool, server));
  if (!first) return chosen;
  order.recordCordon(pool, first);
  return [...chosen, first];
}
