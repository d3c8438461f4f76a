/** What may be drained while no new node is proven: only what must go to make room for one. */
import { isVacant } from "../scale-down/leaving-nodes.ts";
import type { Growth } from "../scale-up/scale-up.ts";
import type { Pool } from "../pool-context.ts";
import { goesAlone, isStarted, isUp, type Server } from "../pool-members.ts";
import { needsStopping } from "../scale-down/unreachable-nodes.ts";
import { cheapestFirst } from "./node-selection.ts";

const healthyOn = ({ snapshot }: Pool, { node }: Server): number =>
  node ? snapshot.cluster.loadOf(node.name).healthy : 0;

/** Where groups can only go whole, the one that serves least, if the floor can spare it. */
function lightestGroup(pool: Pool): Server[] {
  const weightOf = (servers: readonly Server[]): number =>
    servers.reduce(
      (sum, server) => sum + healthyOn(pool, server),
      servers.some(({ established }) => established) ? 0.5 : 0,
    );
  const groups = [...Map.groupBy(pool.roster.leaving, ({ group }) => group).values()];
  const spared = groups.filter((servers) => servers.filter(isUp).length <= pool.bounds.removable);
  return spared.sort((a, b) => weightOf(a) - weightOf(b))[0] ?? [];
}

/** Those that cost no eviction, or else one alone. */
function cheapestWayOut(pool: Pool): Server[] {
  const { roster, bounds } = pool;
  const dead = roster.leaving.find((server) => !isUp(server) && isVacant(pool, server));
  if (dead) return [dead];
  if (bounds.removable === 0) return [];
  const up = roster.leaving.filter(isUp);
  const drained = up.filter((server) => isStarted(server) && isVacant(pool, server));
  if (drained.length > 0) return drained.slice(0, bounds.removable);
  const given = up.some(({ established }) => !established) ? up.filter(({ established }) => !established) : up;
  const started = given.filter(isStarted);
  return cheapestFirst(pool, started.length > 0 ? started : given, pool.onTrial).slice(0, 1);
}

/** The siblings of a node that is being replaced say nothing of its successor. */
function hasProof({ operation, roster, bounds }: Pool): boolean {
  if (!operation.replacing?.length || bounds.proven >= bounds.size) return bounds.proven > 0;
  return roster.staying.some(({ established, standing }) => !established && standing !== "proving");
}

/** Undefined once a proven node, or a target of no nodes, lifts this limit. */
export function permittedWithoutProof(pool: Pool, growth: Growth): ReadonlySet<Server> | undefined {
  const { bounds, roster } = pool;
  if (bounds.size === 0 || hasProof(pool)) return undefined;
  const isNamed = ({ member }: Server): boolean => pool.operation.replacing?.includes(member.id) ?? false;
  const abandoned = roster.leaving.filter(
    (server) =>
      (!server.established && healthyOn(pool, server) === 0) ||
      (isNamed(server) && !isUp(server) && !needsStopping(pool, server)),
  );
  if (growth === "growing" || bounds.booting > 0 || roster.departing.length > 0) return new Set(abandoned);
  if (!roster.leaving.every(goesAlone)) return new Set(lightestGroup(pool));
  return new Set(abandoned.length > 0 ? abandoned : cheapestWayOut(pool));
}
