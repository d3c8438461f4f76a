/** How far the drains of one pool have come. */
import { nextOfControlPlane } from "../control-plane/ordering.ts";
import { isVacant } from "../scale-down/leaving-nodes.ts";
import type { Growth } from "../scale-up/scale-up.ts";
import { staysInService } from "../scale-down/local-data.ts";
import type { Pool } from "../pool-context.ts";
import { goesAlone, hasNode, isStarted, type NodeServer, type Server } from "../pool-members.ts";
import type { Leash } from "../gates/gates.ts";
import { Drain } from "./eviction-backlog.ts";
import { permittedWithoutProof } from "./before-first-ready.ts";
import { hasStrandedVolumes } from "./volume-claims.ts";
import { Places } from "./placements.ts";

/** A pool that is moving, with what has been decided about its new nodes. */
export interface Mover {
  readonly pool: Pool;
  readonly growth: Growth;
  readonly relapsed: boolean;
  readonly leash: Leash;
}

export interface Front extends Mover {
  readonly permitted: ReadonlySet<Server> | undefined;
  /** Started, and to stay so. */
  readonly started: readonly Server[];
  /** Old nodes that are empty, and still there. */
  readonly vacant: readonly NodeServer[];
  /** More room is on its way without any pod moving. */
  readonly roomComing: boolean;
}

export function frontOf(mover: Mover, places: Places): Front {
  const { pool, growth, leash } = mover;
  const { roster, bounds } = pool;
  const unproven = permittedWithoutProof(pool, growth);
  const permitted = pool.spec.controlPlane && !pool.forced ? nextOfControlPlane(pool, growth, unproven) : unproven;
  const started = roster.leaving
    .filter((server) => isStarted(server) && (permitted?.has(server) ?? true))
    .filter((server) => !places.reopened.has(server.node?.name ?? "") && !staysInService(pool, server))
    // People may keep it waiting for days, and a replica that restarts meanwhile must find its node open.
    .filter((server) => leash !== "held" || !hasStrandedVolumes(pool, server));
  const vacant = started.filter(hasNode).filter((server) => server.node.cordoned && isVacant(pool, server));
  const freesSlot = roster.departing.length > 0 || (bounds.removable > 0 && vacant.some(goesAlone));
  const roomComing = growth === "growing" || bounds.booting > 0 || (bounds.unordered > 0 && freesSlot);
  return { ...mover, permitted, started, vacant, roomComing };
}

export const drainsOf = ({ pool, started }: Front): Drain[] =>
  started
    .filter(hasNode)
    .filter(({ node, mark, member }) => node.cordoned && mark?.step !== "preDrain" && member.status !== "off")
    .map((server) => new Drain(pool, server));
