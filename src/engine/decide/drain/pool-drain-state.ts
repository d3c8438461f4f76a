/** Works out how far the drains of one pool have come. */
import { pickControlPlaneNodeToDrain } from "../control-plane/ordering.ts";
import { isServerEmpty } from "../scale-down/leaving-nodes.ts";
import { staysInService } from "../scale-down/local-data.ts";
import type { PoolContext } from "../pool-context.ts";
import { isIndividuallyRemovable, hasNode, isDrainStarted, type ServerWithNode, type Server } from "../pool-members.ts";
import type { Gate } from "../gates/gates.ts";
import type { CordonOrder } from "./cordon-order.ts";
import { NodeDrain } from "./eviction-backlog.ts";
import { drainableBeforeFirstReady } from "./before-first-ready.ts";
import { hasNodeLocalDiscardedVolumes } from "./volume-claims.ts";
import { Placements } from "./placements.ts";
import type { ScaleUpStatus } from "../scale-up/status.ts";

/** A pool that is moving, with what has been decided about its new nodes. */
export interface RollingPool {
  readonly pool: PoolContext;
  readonly scaleUp: ScaleUpStatus;
  readonly becameUnready: boolean;
  readonly gate: Gate;
}

export interface PoolDrainState extends RollingPool {
  readonly drainable: ReadonlySet<Server> | undefined;
  /** The drains of these servers have begun and are to go on. */
  readonly started: readonly Server[];
  /** Old nodes that are empty, and still there. */
  readonly emptied: readonly ServerWithNode[];
  /** More capacity is coming without any pod having to move. */
  readonly capacityComing: boolean;
}

export function planPoolDrains(rollingPool: RollingPool, placements: Placements, order: CordonOrder): PoolDrainState {
  const { pool, scaleUp, gate } = rollingPool;
  const { membership, bounds } = pool;
  const beforeFirstReady = drainableBeforeFirstReady(pool, scaleUp);
  const drainable =
    pool.spec.controlPlane && !pool.forced
      ? pickControlPlaneNodeToDrain(pool, scaleUp, beforeFirstReady)
      : beforeFirstReady;
  const started = membership.leaving
    .filter((server) => isDrainStarted(server) && (drainable?.has(server) ?? true))
    .filter((server) => !placements.nodesToUncordon.has(server.node?.name ?? "") && !staysInService(pool, server))
    .filter((server) => !order.mustBeUncordoned.has(server))
    // A pause or an approval may last for days, and a replica that restarts meanwhile needs its node uncordoned.
    .filter((server) => gate !== "held" || !hasNodeLocalDiscardedVolumes(pool, server));
  const emptied = started.filter(hasNode).filter((server) => server.node.cordoned && isServerEmpty(pool, server));
  const freesSlot = membership.removing.length > 0 || (bounds.removable > 0 && emptied.some(isIndividuallyRemovable));
  const capacityComing = scaleUp === "growing" || bounds.booting > 0 || (bounds.unrequested > 0 && freesSlot);
  return { ...rollingPool, drainable, started, emptied, capacityComing };
}

export const drainsOf = ({ pool, started }: PoolDrainState): NodeDrain[] =>
  started
    .filter(hasNode)
    .filter(({ node, nodeState, member }) => node.cordoned && nodeState?.step !== "preDrain" && member.status !== "off")
    .map((server) => new NodeDrain(pool, server));
