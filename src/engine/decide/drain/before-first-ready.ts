/** What may be drained while no new node is proven: only what must go to make room for one. */
import { isServerEmpty } from "../scale-down/leaving-nodes.ts";
import type { ScaleUpStatus } from "../scale-up/scale-up.ts";
import type { PoolContext } from "../pool-context.ts";
import { isIndividuallyRemovable, isDrainStarted, isUp, type Server } from "../pool-members.ts";
import { needsPowerOff } from "../scale-down/unreachable-nodes.ts";
import { cheapestFirst } from "./node-selection.ts";

const healthyOn = ({ snapshot }: PoolContext, { node }: Server): number =>
  node ? snapshot.cluster.loadOf(node.name).healthy : 0;

/** Where groups can only go whole, the one that serves least, if the floor can spare it. */
function leastLoadedGroup(pool: PoolContext): Server[] {
  const weightOf = (servers: readonly Server[]): number =>
    servers.reduce(
      (sum, server) => sum + healthyOn(pool, server),
      servers.some(({ established }) => established) ? 0.5 : 0,
    );
  const groups = [...Map.groupBy(pool.membership.leaving, ({ group }) => group).values()];
  const removableGroups = groups.filter((servers) => servers.filter(isUp).length <= pool.bounds.removable);
  return removableGroups.sort((a, b) => weightOf(a) - weightOf(b))[0] ?? [];
}

/** Those that cost no eviction, or else one alone. */
function cheapestToRemove(pool: PoolContext): Server[] {
  const { membership, bounds } = pool;
  const dead = membership.leaving.find((server) => !isUp(server) && isServerEmpty(pool, server));
  if (dead) return [dead];
  if (bounds.removable === 0) return [];
  const up = membership.leaving.filter(isUp);
  const drained = up.filter((server) => isDrainStarted(server) && isServerEmpty(pool, server));
  if (drained.length > 0) return drained.slice(0, bounds.removable);
  const candidates = up.some(({ established }) => !established) ? up.filter(({ established }) => !established) : up;
  const started = candidates.filter(isDrainStarted);
  return cheapestFirst(pool, started.length > 0 ? started : candidates, pool.hasNewTemplate).slice(0, 1);
}

/** The siblings of a node that is being replaced say nothing of its successor. */
function hasVerifiedNewNode({ operation, membership, bounds }: PoolContext): boolean {
  if (!operation.replacing?.length || bounds.proven >= bounds.size) return bounds.proven > 0;
  return membership.staying.some(({ established, readiness }) => !established && readiness !== "proving");
}

/** Undefined once a proven node, or a target of no nodes, lifts this limit. */
export function drainableBeforeFirstReady(pool: PoolContext, scaleUp: ScaleUpStatus): ReadonlySet<Server> | undefined {
  const { bounds, membership } = pool;
  if (bounds.size === 0 || hasVerifiedNewNode(pool)) return undefined;
  const isNamed = ({ member }: Server): boolean => pool.operation.replacing?.includes(member.id) ?? false;
  const abandoned = membership.leaving.filter(
    (server) =>
      (!server.established && healthyOn(pool, server) === 0) ||
      (isNamed(server) && !isUp(server) && !needsPowerOff(pool, server)),
  );
  if (scaleUp === "growing" || bounds.booting > 0 || membership.removing.length > 0) return new Set(abandoned);
  if (!membership.leaving.every(isIndividuallyRemovable)) return new Set(leastLoadedGroup(pool));
  return new Set(abandoned.length > 0 ? abandoned : cheapestToRemove(pool));
}
