import { cheapestFirst } from "../drain/node-order.ts";
import { localDataOn } from "./local-data.ts";
import type { PoolContext } from "../pool-context.ts";
import { isDrainStarted, isUp, nameOf, type Server } from "../pool-members.ts";

/** The cost is above every rank, so that a shrink takes a server with local data or a lock only when it has no other. */
const LOCAL_DATA_DELETION_COST = 5;

/** Takes the first of these from whichever zone has most, so that the zones stay in balance. */
function pickAcrossZones(
  ranked: readonly Server[],
  count: number,
  deletionCostOf: (server: Server) => number,
): Server[] {
  const zones = [...Map.groupBy(ranked, ({ member }) => member.zone).values()];
  const isBetter = (one: Server[], other: Server[]): boolean => {
    const [a, b] = [one[0], other[0]];
    if (!a || !b) return a !== undefined;
    return (
      (deletionCostOf(a) - deletionCostOf(b) || other.length - one.length || ranked.indexOf(a) - ranked.indexOf(b)) < 0
    );
  };
  if (zones.length === 1) return ranked.slice(0, count);
  return Array.from(
    { length: count },
    () => zones.reduce((best, zone) => (isBetter(zone, best) ? zone : best)).shift() ?? [],
  ).flat();
}

/**
 * Returns the ids of the servers that a shrink gives up: first those that serve least, then those that empty soonest.
 */
export function pickSurplus(pool: PoolContext): string[] {
  const { staying, leaving } = pool.membership;
  const kept = [...staying, ...leaving.filter(({ outdated }) => outdated)];
  const excess = kept.length - pool.bounds.size;
  if (excess <= 0) return [];
  const holdingData = new Set(localDataOn(pool, kept).map(({ nodeName }) => nodeName));
  const deletionCostOf = (server: Server): number =>
    rankOf(server) + (holdingData.has(nameOf(server)) || server.member.locked ? LOCAL_DATA_DELETION_COST : 0);
  const rankOf = (server: Server): number => {
    if (!isUp(server)) return 0;
    if (server.readiness === "proving") return 1;
    if (isDrainStarted(server) || server.node.cordoned) return 2;
    return server.outdated ? 3 : 4;
  };
  const ranked = [...kept.filter((server) => !isUp(server)), ...cheapestFirst(pool, kept.filter(isUp))];
  ranked.sort((a, b) => deletionCostOf(a) - deletionCostOf(b));
  return pickAcrossZones(ranked, excess, deletionCostOf).map(({ member }) => member.id);
}
