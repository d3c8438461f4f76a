/** Until a new node has passed its checks, only the nodes that must go to make room for one are drained. */
import { isServerEmpty } from "../scale-down/leaving-nodes.ts";
import { inCurrentZone } from "../gates/zones.ts";
import type { PoolContext } from "../pool-context.ts";
import { isIndividuallyRemovable, isDrainStarted, isUp, type Server } from "../pool-members.ts";
import { needsPowerOff } from "../scale-down/unreachable-nodes.ts";
import { cheapestFirst } from "./node-order.ts";
import type { ScaleUpStatus } from "../scale-up/status.ts";

/** Picks the least loaded group that `maxUnavailable` can spare, for drivers that can only remove whole groups. */
function leastLoadedGroup(pool: PoolContext): Server[] {
  const weightOf = (servers: readonly Server[]): number =>
    servers.reduce(
      (sum, server) => sum + server.load.healthy,
      servers.some(({ established }) => established) ? 0.5 : 0,
    );
  const groups = [...Map.groupBy(pool.membership.leaving, ({ group }) => group).values()];
  const removableGroups = groups.filter((servers) => servers.filter(isUp).length <= pool.bounds.removable);
  return removableGroups.sort((a, b) => weightOf(a) - weightOf(b))[0] ?? [];
}

/** Picks the servers that need no eviction, or else the single cheapest one. */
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
  return cheapestFirst(pool, started.length > 0 ? started : inCurrentZone(pool, candidates), pool.hasNewTemplate).slice(
    0,
    1,
  );
}

/** When single nodes are replaced, their healthy siblings say nothing about the replacements. */
function hasVerifiedNewNode({ operation, membership, bounds }: PoolContext): boolean {
  if (!operation.replacing?.length || bounds.proven >= bounds.size) return bounds.proven > 0;
  return membership.staying.some(({ established, readiness }) => !established && readiness !== "proving");
}

/** Returns undefined, meaning no limit, once a new node has passed its checks or if the pool is to have no nodes. */
export function drainableBeforeFirstReady(pool: PoolContext, scaleUp: ScaleUpStatus): ReadonlySet<Server> | undefined {
  const { bounds, membership } = pool;
  if (bounds.size === 0 || hasVerifiedNewNode(pool)) return undefined;
  const isNamed = ({ member }: Server): boolean => pool.operation.replacing?.includes(member.id) ?? false;
  const abandoned = membership.leaving.filter(
    (server) =>
      (!server.established && server.load.healthy === 0) ||
      (isNamed(server) && !isUp(server) && !needsPowerOff(pool, server)),
  );
  if (scaleUp === "growing" || bounds.booting > 0 || membership.removing.length > 0) return new Set(abandoned);
  if (!membership.leaving.every(isIndividuallyRemovable)) return new Set(leastLoadedGroup(pool));
  return new Set(abandoned.length > 0 ? abandoned : cheapestToRemove(pool));
}
