/** Finds what is certain to be refused. The plan's blockers and a run's check of all its pools both come from here. */
import { ClusterIndex, type ClusterView } from "../model/index/cluster-index.ts";
import type { ClusterChange } from "../model/cluster.ts";
import { controllerFieldErrors, needsControllerCheck } from "../model/parking.ts";
import { SimulationStalledError } from "../simulation/virtual-clock.ts";
import { type PoolPreflight, preflightPools } from "./pool-preflight.ts";
import { type PoolChange, poolChangeOf } from "./pool-change.ts";
import { estimateTimings } from "./timings.ts";
import { simulate } from "./simulate.ts";
import { journalFor, poolNameOf, type ForecastSnapshot, type ForecastRequest } from "./snapshot.ts";
import { seedSimulation } from "./seed-simulation.ts";
import { removeUnknownWaits } from "./unknown-waits.ts";

export function buildClusterIndex(objects: Iterable<ClusterChange>): ClusterView {
  const cluster = new ClusterIndex();
  for (const object of objects) cluster.apply(object);
  return cluster;
}

function withControllerErrors(snapshot: ForecastSnapshot, result: PoolPreflight): PoolPreflight {
  const { goal, journal } = result;
  if (!needsControllerCheck(goal, journalFor(snapshot, goal), journal)) return result;
  const fieldErrors = controllerFieldErrors(snapshot.controllers ?? []);
  return fieldErrors.length > 0 ? { ...result, fieldErrors, journal: undefined } : result;
}

/**
 * Simulates changes that move no pod, and returns the cluster afterwards. Returns undefined if the simulation stalls.
 */
async function clusterAfter(
  snapshot: ForecastSnapshot,
  cluster: ClusterView,
  changes: readonly PoolChange[],
): Promise<ClusterView | undefined> {
  const { poolRequests } = removeUnknownWaits(snapshot, cluster, changes);
  const goals = poolRequests.map(({ goal }) => goal);
  const world = seedSimulation(snapshot, goals, estimateTimings(cluster, []));
  try {
    await simulate(world, poolRequests, { tickMs: undefined, poolOfGroup: new Map() });
  } catch (error) {
    if (error instanceof SimulationStalledError) return undefined;
    throw error;
  }
  return buildClusterIndex(world.store.allObjects());
}

/**
 * A run checks a pool only once its dependencies are done, and they may have made room for its pods by then. The
 * engine's preflight already counts the replacements of leaving nodes, but not a pool that is created, grown or
 * relabelled. So a refused pool is checked again on the cluster as those dependencies will leave it.
 */
async function recheckAfterDependencies(
  snapshot: ForecastSnapshot,
  cluster: ClusterView,
  changes: readonly PoolChange[],
): Promise<PoolPreflight[]> {
  const refused = changes.filter(({ fieldErrors }) => fieldErrors.length > 0);
  const waitsFor = ({ after }: ForecastRequest, dependency: ForecastRequest): boolean =>
    after?.includes(poolNameOf(dependency)) ?? false;
  const dependencies = changes.filter(
    (change) => change.journal && change.leaving.length === 0 && refused.some((pool) => waitsFor(pool, change)),
  );
  const later = dependencies.length > 0 ? await clusterAfter(snapshot, cluster, dependencies) : undefined;
  if (!later) return [];
  const rest = changes.filter((change) => !dependencies.includes(change));
  return preflightPools(snapshot, later, rest).filter(
    (pool) =>
      refused.some(({ goal }) => goal === pool.goal) && dependencies.some((dependency) => waitsFor(pool, dependency)),
  );
}

/** Each request must come after the requests that it waits for. */
export async function preflight(
  snapshot: ForecastSnapshot,
  cluster: ClusterView,
  poolRequests: readonly ForecastRequest[],
): Promise<PoolChange[]> {
  const toChange = (result: PoolPreflight): PoolChange =>
    poolChangeOf(snapshot, cluster, withControllerErrors(snapshot, result));
  const changes = preflightPools(snapshot, cluster, poolRequests).map(toChange);
  const rechecked = (await recheckAfterDependencies(snapshot, cluster, changes)).map(toChange);
  return changes.map((change) => rechecked.find(({ goal }) => goal === change.goal) ?? change);
}
