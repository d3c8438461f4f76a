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
  const faults = controllerFieldErrors(snapshot.controllers ?? []);
  return faults.length > 0 ? { ...result, fieldErrors: faults, journal: undefined } : result;
}

/** The cluster once these changes, which move no pod, have been made. Undefined if the model does not get there. */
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
 * A run admits a pool only once those that it waits for are done, and they may have made room for its pods by then.
 * The engine counts on the successors of nodes that leave, but not on a pool that is created, grown or relabelled.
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

/** A task must come after those that it waits for. */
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
