/** What must hold before the last old node goes, and again before a rollout is done. */
import { isLive } from "../../model/pods.ts";
import { canarySoakOf } from "../../../config/schema/pool.ts";
import { isIllByItself, type Scene } from "../drain/failure-attribution.ts";
import { describePod, failFor, judgeCompletions, replacesImage } from "../drain/failing-pods.ts";
import { Health } from "../drain/workload-health.ts";
import { amend, type Pool } from "../pool-context.ts";
import { duration, listed } from "../../../lib/text.ts";

interface Shortfall {
  readonly id: string;
  readonly healthy: number;
  readonly wanted: number;
}

function shortfallsIn({ snapshot }: Scene): Shortfall[] {
  const { cluster, traffic } = snapshot;
  const health = new Health(snapshot);
  return [...traffic.healthyBefore].flatMap(([id, before]) => {
    const wanted = Math.min(before, cluster.workloads.get(id)?.replicas ?? cluster.replicas.get(id)?.live ?? 0);
    const healthy = health.healthy(id);
    return healthy < wanted ? [{ id, healthy, wanted }] : [];
  });
}

const describe = ({ id, healthy, wanted }: Shortfall): string => `${id} (${healthy} of ${wanted} Ready)`;

function giveUp(scene: Scene, pool: Pool, shortfalls: readonly Shortfall[]): void {
  const { snapshot, terrain } = scene;
  const waited = duration(pool.spec.rollout.readyTimeout);
  for (const { id } of shortfalls) {
    const pods = [...(snapshot.cluster.replicas.get(id)?.pods ?? [])];
    const failing = pods.filter((pod) => isLive(pod) && !pod.ready && terrain.fresh.get(pod.nodeName ?? "") === pool);
    const [first] = failing;
    if (!first || isIllByItself(scene, pool, failing)) continue;
    const message = `${id} did not recover within ${waited} on the new nodes: ${describePod(first)}. Fix the image or the workload.`;
    return failFor(pool, failing, message);
  }
  const counts = Object.fromEntries(shortfalls.map(({ id, healthy }) => [id, healthy]));
  amend(pool, ({ degraded }) => ({ degraded: { ...degraded, ...counts } }));
  pool.plan.fail(
    `The rollout is not done, as these were healthy before it and have not been for ${waited}: ` +
      `${listed(shortfalls.map(describe))}. The new nodes do not seem to be the cause. Look into it, ` +
      'and then run "pulumi up", which finishes the rollout with them as they are.',
    "stop",
  );
}

/** A rollback after a failure claims no success, and a pool that is deleted may take its workloads with it. */
function hasDisplacedPods({ name, operation, snapshot, plan }: Pool): boolean {
  if (operation.rollback?.cause !== undefined || !plan.mission.goal.shape) return false;
  // The pods of a server that is off leave with no eviction.
  return operation.removed > 0 || snapshot.traffic.moves.values().some(({ pool }) => pool === name);
}

/** True once the last moved pods have stayed healthy for `canarySoak`, and all that was healthy before is healthy. */
export function passesFinalCheck(scene: Scene, pool: Pool): boolean {
  const { plan, spec, bounds } = pool;
  if (bounds.proven === 0 || !(replacesImage(pool) || hasDisplacedPods(pool))) return true;
  const soakMs = canarySoakOf(spec.rollout);
  if (replacesImage(pool) && !plan.hasCome(scene.snapshot.traffic.recoveredAt + soakMs)) {
    plan.wait({ describe: () => `the last moved pods to stay healthy for ${duration(soakMs)}` });
    return false;
  }
  // There is no time left to see whether it was bad luck.
  judgeCompletions(scene, pool, 1);
  if (plan.hasFailed()) return false;
  const shortfalls = shortfallsIn(scene);
  if (shortfalls.length === 0) return true;
  const limitMs = spec.rollout.readyTimeout;
  const lasting = shortfalls.filter(({ id }) => plan.elapses(`unhealthy ${id}`, limitMs));
  if (lasting.length > 0) giveUp(scene, pool, lasting);
  // In a large cluster some workload is always being deployed, so those that are short only in turn end up passing.
  const wait = {
    key: "final check",
    limitMs: 2 * limitMs,
    describe: () => `${listed(shortfalls.map(describe))} to be healthy again`,
  };
  return plan.wait(wait) && lasting.length === 0;
}
