import { cheapestFirst } from "./drain/selection.ts";
import type { Pool } from "./pool.ts";
import { isStarted, isUp, type Server } from "./roster.ts";

/** The ids of the servers that a shrink gives up next: those that serve least, then those that empty soonest. */
export function pickSurplus(pool: Pool): string[] {
  const { staying } = pool.roster;
  const excess = staying.length - pool.bounds.size;
  if (excess <= 0) return [];
  const worthOf = (server: Server): number => {
    if (!isUp(server)) return 0;
    if (server.standing === "proving") return 1;
    return isStarted(server) || server.node.cordoned ? 2 : 3;
  };
  const ranked = [...staying.filter((server) => !isUp(server)), ...cheapestFirst(pool, staying.filter(isUp))];
  return ranked
    .sort((a, b) => worthOf(a) - worthOf(b))
    .slice(0, excess)
    .map(({ member }) => member.id);
}
