/**
 * Makes room for a pod that fits nowhere only because the free room is scattered over many nodes. Smaller pods leave
 * one of the nodes that stay, and so move a second time. A pod that is down already may get room on an old node too.
 */
import type { Pod, Resources } from "../../model/cluster.ts";
import { isMakingRoom } from "../../model/node-state.ts";
import { isHealthy, isLive, isRecreated, podId, workloadIdOf } from "../../model/pods.ts";
import { shareOfNode, totalRequestOf } from "../../scheduling/node-resources.ts";
import { ensureNodeState, type PoolContext } from "../pool-context.ts";
import { isUp, type ServerWithNode } from "../pool-members.ts";
import { isExhausted } from "./budgets.ts";
import { completionWaitOf } from "./completion-waits.ts";
import type { DisruptionChecks } from "./disruption-checks.ts";
import { mustLeave } from "./drain-rules.ts";
import { NodeDrain, type WorkloadBacklog } from "./eviction-backlog.ts";
import { type EvictionBlocker, isStuck } from "./eviction-blockers.ts";
import { riskOf } from "./eviction-order.ts";
import { evict } from "./evictions.ts";
import type { Placements } from "./placements.ts";
import { toleratesEveryTaint } from "./returning-pods.ts";
import type { ScarceRoom } from "./scarce-room.ts";
import type { WorkloadHealth } from "./workload-health.ts";

const MAX_NODES_TRIED = 20;
const MAX_PODS_TRIED = 5;
/** A workload gives way only until its pods have moved this often on average, so that no pod moves for ever. */
const MAX_MOVES_PER_POD = 2;

export interface MakeRoomContext {
  readonly pools: readonly PoolContext[];
  readonly placements: Placements;
  readonly health: WorkloadHealth;
  readonly checks: DisruptionChecks;
}

/** The pods that have yet to leave a node before another pod fits there. */
export interface RoomToMake {
  readonly pool: PoolContext;
  readonly server: ServerWithNode;
  readonly forPod: Pod;
  readonly victims: readonly Pod[];
}

function checkEviction(
  checks: DisruptionChecks,
  { pool, server }: Pick<RoomToMake, "pool" | "server">,
  pod: Pod,
): { queue: WorkloadBacklog | undefined; blocker: EvictionBlocker | undefined } {
  const replicas = pool.snapshot.cluster.replicas.get(workloadIdOf(pod));
  const candidate = { pod, drain: new NodeDrain(pool, server), leavesWith: [] };
  const queue = replicas && { replicas, candidates: [candidate] };
  return { queue, blocker: queue && checks.evictionBlocker(candidate, queue) };
}

/** Returns how much of each resource the pod would lack on the node without these pods. */
function shortageOf({ node, load: { requested } }: ServerWithNode, pod: Pod, gone: readonly Pod[]): Resources {
  const lacking = Object.entries(pod.constraints.requests).map(([resource, amount]) => {
    const freed = totalRequestOf(gone, resource);
    return [resource, amount - freed + (requested[resource] ?? 0) - (node.allocatable[resource] ?? 0)] as const;
  });
  return Object.fromEntries(lacking.filter(([resource, amount]) => amount > 0 && pod.constraints.requests[resource]));
}

/** Only a stateless replica with healthy siblings gives way, and only if nothing would bring it straight back. */
function mayGiveWay(pool: PoolContext, { node }: ServerWithNode, pod: Pod): boolean {
  const { cluster, expectations } = pool.snapshot;
  const replicas = cluster.replicas.get(workloadIdOf(pod));
  if (!replicas || !isHealthy(pod) || !isRecreated(pod) || riskOf(pool, pod, replicas) > 0) return false;
  const { evictions = 0 } = expectations.moves.get(replicas.id) ?? {};
  const hasOldScratchData = pod.emptyDirs.length > 0 && pod.createdAt < pool.operation.startedAt;
  return (
    evictions < MAX_MOVES_PER_POD * replicas.live &&
    pod.hostDirectories.length === 0 &&
    !hasOldScratchData &&
    mustLeave(cluster, pool.spec.rollout, pod, node) &&
    !completionWaitOf(pool.spec.rollout, pod) &&
    !toleratesEveryTaint(pod) &&
    pod.constraints.unmodelled.length === 0 &&
    !cluster.budgetsOf(pod).some(isExhausted)
  );
}

function planOnNode(context: MakeRoomContext, room: Omit<RoomToMake, "victims">): RoomToMake | undefined {
  const { pool, server, forPod } = room;
  const { node } = server;
  const pods = [...server.load.movable.keys()];
  const going = pods.filter((pod) => !isLive(pod) || context.health.isEvicted(pod));
  const sizeOf = ({ constraints }: Pod): number => shareOfNode(constraints, node.allocatable);
  const isHeld = (pod: Pod): boolean => {
    const { blocker } = checkEviction(context.checks, room, pod);
    return blocker !== undefined && isStuck(blocker);
  };
  const smallestFirst = pods
    .filter(
      (pod) => !going.includes(pod) && sizeOf(pod) < sizeOf(forPod) && mayGiveWay(pool, server, pod) && !isHeld(pod),
    )
    .sort((a, b) => sizeOf(a) - sizeOf(b));
  const victims: Pod[] = [];
  const isEnough = (...more: Pod[]): boolean =>
    Object.keys(shortageOf(server, forPod, [...going, ...victims, ...more])).length === 0;
  const elsewhere = context.placements.schedulerAvoiding(node);
  while (!isEnough()) {
    // The smallest pod that is enough goes. If none is, the index of -1 takes the largest.
    const at = smallestFirst.findIndex((pod) => isEnough(pod));
    const [victim] = smallestFirst.splice(at, 1);
    if (!victim) return undefined;
    if (elsewhere.reserve(victim)) victims.push(victim);
  }
  return going.length + victims.length > 0 ? { ...room, victims } : undefined;
}

const stayingServersOf = ({ membership }: PoolContext): ServerWithNode[] =>
  membership.staying
    .filter(isUp)
    .filter(({ nodeState, readiness }) => readiness === "serving" && (!nodeState || nodeState.step === "serving"));

const oldServersOf = ({ membership }: PoolContext): ServerWithNode[] =>
  membership.leaving.filter(isUp).filter(({ nodeState }) => nodeState?.step === "fenced" && !nodeState.cordoned);

function planForPod(
  context: MakeRoomContext,
  forPod: Pod,
  serversOf: (pool: PoolContext) => ServerWithNode[],
): RoomToMake | undefined {
  const rooms = context.pools.flatMap((pool) =>
    serversOf(pool).map((server) => {
      const requests = shortageOf(server, forPod, []);
      return { pool, server, forPod, shortage: shareOfNode({ requests }, server.node.allocatable) };
    }),
  );
  const suitable = context.placements.nodesThatOnlyLackRoomFor(
    forPod,
    rooms.map(({ server }) => server.node),
  );
  return rooms
    .filter(({ server }) => suitable.has(server.node.name))
    .sort(
      (a, b) => Number(isMakingRoom(b.server.node)) - Number(isMakingRoom(a.server.node)) || a.shortage - b.shortage,
    )
    .slice(0, MAX_NODES_TRIED)
    .values()
    .map((room) => planOnNode(context, room))
    .find((plan) => plan !== undefined);
}

/** Finds a way for one of these pods, which fit on no node. */
export const findRoomToMake = (context: MakeRoomContext, pods: readonly Pod[]): RoomToMake | undefined =>
  pods
    .values()
    .filter((pod) => !context.placements.fits(pod))
    .take(MAX_PODS_TRIED)
    .map(
      (pod) =>
        planForPod(context, pod, stayingServersOf) ??
        (context.placements.unschedulableReplacements.includes(pod)
          ? planForPod(context, pod, oldServersOf)
          : undefined),
    )
    .find((plan) => plan !== undefined);

/**
 * The PreferNoSchedule taint, which an old node has already, keeps the victims from coming back and lets in the pod that
 * fits nowhere else.
 */
export function makeRoom(
  { pool, server, forPod, victims }: RoomToMake,
  checks: DisruptionChecks,
  scarceRoom: ScarceRoom,
): void {
  const isOld = server.nodeState?.step === "fenced";
  if (!isOld && !ensureNodeState(pool, server.node, { step: "serving", leavingTaint: "soft" })) return;
  for (const pod of victims) {
    const { queue, blocker } = checkEviction(checks, { pool, server }, pod);
    if (!queue || blocker || scarceRoom.isEndangeredBy(pod)) continue;
    pool.plan.inform(`Pod ${podId(pod)} leaves node ${server.node.name}, to make room for pod ${podId(forPod)}.`);
    checks.recordEviction(pod, queue);
    scarceRoom.recordMove(pod);
    evict(pool, pod);
  }
}

/** Takes the taint off every node but the one on which room is being made. */
export function stopMakingRoom(pool: PoolContext, except?: RoomToMake): void {
  for (const server of pool.membership.staying) {
    if (server.node && isMakingRoom(server.node) && server !== except?.server)
      ensureNodeState(pool, server.node, { step: "serving" });
  }
}
