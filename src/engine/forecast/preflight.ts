/** Finds what is certain to be refused. The plan's blockers and a run's check of all its pools both come from here. */
import { ClusterIndex, type ClusterView } from "../model/index/cluster-index.ts";
import type { ClusterChange } from "../model/cluster.ts";
import { controllerFaults, needsControllerCheck } from "../model/parking.ts";
import { Stall } from "../simulation/virtual-clock.ts";
import { type Admission, admitAll } from "./pool-preflight.ts";
import { type Change, changeOf } from "./pool-change.ts";
import { learnPace } from "./timings.ts";
import { rehearse } from "./simulate.ts";
import { journalFor, nameOf, type Scene, type Task } from "./snapshot.ts";
import { stage } from "./seed-simulation.ts";
import { simplify } from "./unknown-waits.ts";

export function indexOf(objects: Iterable<ClusterChange>): ClusterView {
  const cluster = new ClusterIndex();
  for (const object of objects) cluster.apply(object);
  return cluster;
}

function withControllers(scene: Scene, admission: Admission): Admission {
  const { goal, journal } = admission;
  if (!needsControllerCheck(goal, journalFor(scene, goal), journal)) return admission;
  const faults = controllerFaults(scene.controllers ?? []);
  return faults.length > 0 ? { ...admission, faults, journal: undefined } : admission;
}

/** The cluster once these changes, which move no pod, have been made. Undefined if the model does not get there. */
async function clusterAfter(
  scene: Scene,
  cluster: ClusterView,
  changes: readonly Change[],
): Promise<ClusterView | undefined> {
  const { tasks } = simplify(scene, cluster, changes);
  const goals = tasks.map(({ goal }) => goal);
  const world = stage(scene, goals, learnPace(cluster, []));
  try {
    await rehearse(world, tasks, { tickMs: undefined, poolOfGroup: new Map() });
  } catch (error) {
    if (error instanceof Stall) return undefined;
    throw error;
  }
  return indexOf(world.store.everything());
}

/**
 * A run admits a pool only once those that it waits for are done, and they may have made room for its pods by then.
 * The engine counts on the successors of nodes that leave, but not on a pool that is created, grown or relabelled.
 */
async function afterLeaders(scene: Scene, cluster: ClusterView, changes: readonly Change[]): Promise<Admission[]> {
  const refused = changes.filter(({ faults }) => faults.length > 0);
  const waitsFor = ({ after }: Task, leader: Task): boolean => after?.includes(nameOf(leader)) ?? false;
  const leaders = changes.filter(
    (change) => change.journal && change.leaving.length === 0 && refused.some((pool) => waitsFor(pool, change)),
  );
  const later = leaders.length > 0 ? await clusterAfter(scene, cluster, leaders) : undefined;
  if (!later) return [];
  const rest = changes.filter((change) => !leaders.includes(change));
  return admitAll(scene, later, rest).filter(
    (pool) => refused.some(({ goal }) => goal === pool.goal) && leaders.some((leader) => waitsFor(pool, leader)),
  );
}

/** A task must come after those that it waits for. */
export async function preflight(scene: Scene, cluster: ClusterView, tasks: readonly Task[]): Promise<Change[]> {
  const toChange = (admission: Admission): Change => changeOf(scene, cluster, withControllers(scene, admission));
  const changes = admitAll(scene, cluster, tasks).map(toChange);
  const reconsidered = (await afterLeaders(scene, cluster, changes)).map(toChange);
  return changes.map((change) => reconsidered.find(({ goal }) => goal === change.goal) ?? change);
}
