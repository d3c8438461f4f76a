/** Follows the workloads that were moved until they are whole again, and ends the run if one takes too long. */
import type { Pod } from "../../model/cluster.ts";
import { isHealthy, isLive } from "../../model/pods.ts";
import type { Pool } from "../pool-context.ts";
import type { Move } from "../snapshot.ts";
import { duration, sentence } from "../../../lib/text.ts";
import { isIllByItself, type Scene } from "./failure-attribution.ts";
import { describePod, failFor } from "./failing-pods.ts";
import type { Health } from "./workload-health.ts";

export interface Recovery {
  /** Workloads that we have left short, each with how many pods it lacks. */
  readonly short: ReadonlyMap<string, number>;
  /** By pool: pods that are on their way. */
  readonly inFlight: ReadonlyMap<Pool, number>;
  /** Nodes that a workload has left without yet running anywhere else. A rollback would want them. */
  readonly needed: ReadonlySet<string>;
}

/** The pool that answers for an unready pod. None does for one on a node that was there before. */
function answerable({ terrain }: Scene, origin: Pool, pod: Pod): Pool | undefined {
  const pool = pod.nodeName === undefined ? origin : terrain.fresh.get(pod.nodeName);
  return pool?.operation.rollback ? undefined : pool;
}

function failForSlowPod(pool: Pool, { workloadId }: Move, pod: Pod): void {
  const message =
    `${workloadId} did not recover within ${duration(pool.spec.rollout.readyTimeout)} of its move: ` +
    `${describePod(pod)}. Fix the image or the workload, or raise rollout.readyTimeout.`;
  failFor(pool, [pod], message);
}

/** The server that a Pending pod waits for has a clock of its own. */
const awaitsServer = ({ bounds, roster }: Pool, { nodeName }: Pod): boolean =>
  nodeName === undefined && (bounds.booting > 0 || roster.departing.length > 0);

function awaitPod(pool: Pool, move: Move, pod: Pod): void {
  const describe = (): string => `${move.workloadId} to recover: ${describePod(pod)}`;
  const clock = { key: `recover ${pod.uid}`, limitMs: pool.spec.rollout.readyTimeout };
  const wait = { pressing: pod.restarts > 0, describe, ...(!awaitsServer(pool, pod) && clock) };
  if (pool.plan.wait(wait)) failForSlowPod(pool, move, pod);
}

/** Such as a ResourceQuota that admits no new pod. Going back would not bring one either. */
function stopForShortfall({ plan, spec, snapshot }: Pool, { workloadId }: Move): void {
  const trouble = snapshot.cluster.workloads.get(workloadId)?.trouble;
  const cause =
    trouble === undefined ? "Check its events." : `It cannot create a pod: ${sentence(trouble)} Put that right.`;
  const waited = duration(spec.rollout.readyTimeout);
  plan.fail(
    `${workloadId} still lacks a Ready pod ${waited} after its move began. ${cause} Then run "pulumi up" to go on.`,
    "stop",
  );
}

/** False once a shortfall that is not of our making has been waited for long enough. */
function awaitWorkload(scene: Scene, origin: Pool, move: Move, unready: readonly Pod[]): boolean {
  const { plan, spec, operation } = origin;
  const { workloadId, baseline, lastAt } = move;
  const answered = unready.flatMap((pod) => {
    const pool = answerable(scene, origin, pod);
    return pool ? [{ pool, pod }] : [];
  });
  const isIll = isIllByItself(scene, origin, answered.length > 0 ? answered.map(({ pod }) => pod) : unready);
  const ailing = isIll ? [] : answered;
  for (const { pool, pod } of ailing) awaitPod(pool, move, pod);
  if (ailing.some(({ pool, pod }) => awaitsServer(pool, pod))) return true;
  // This clock outlasts the pods, or an owner that keeps replacing them would keep theirs at zero.
  if (!plan.elapses(`short ${workloadId}`, spec.rollout.readyTimeout, lastAt)) {
    const trouble = scene.snapshot.cluster.workloads.get(workloadId)?.trouble;
    const describe = (): string => `${workloadId} to have ${baseline} Ready again${trouble ? `: ${trouble}` : ""}`;
    if (ailing.length === 0) plan.wait({ pressing: trouble !== undefined, describe });
    return true;
  }
  const [first] = ailing;
  if (first) failForSlowPod(first.pool, move, first.pod);
  else if (unready.length === 0 && !operation.rollback) stopForShortfall(origin, move);
  else
    plan.warn(
      `${workloadId} is still short of pods ${duration(spec.rollout.readyTimeout)} after its move. Check its events.`,
    );
  return plan.failure !== undefined || first !== undefined;
}

export function trackRecovery(scene: Scene, health: Health, pools: readonly Pool[]): Recovery {
  const { snapshot } = scene;
  const byName = new Map(pools.map((pool) => [pool.name, pool]));
  const short = new Map<string, number>();
  const inFlight = new Map<Pool, number>();
  const needed = new Set<string>();
  for (const move of snapshot.traffic.unsettled()) {
    const id = move.workloadId;
    const healthy = health.healthy(id);
    if (healthy >= move.baseline) continue;
    const origin = byName.get(move.pool);
    const lacking = Math.min(move.baseline, health.desired(id)) - healthy;
    if (!origin || lacking <= 0) continue;
    const pods = [...(snapshot.cluster.replicas.get(id)?.pods ?? [])];
    if (
      !awaitWorkload(
        scene,
        origin,
        move,
        pods.filter((pod) => isLive(pod) && !pod.ready),
      )
    )
      continue;
    short.set(id, lacking);
    inFlight.set(origin, (inFlight.get(origin) ?? 0) + lacking);
    if (pods.some((pod) => isSettled(scene, origin, pod))) continue;
    for (const { nodeName = "" } of move.departed) needed.add(nodeName);
  }
  return { short, inFlight, needed };
}

/** It is healthy where it can stay, and on a new node if those are on trial. */
function isSettled({ terrain }: Scene, { onTrial }: Pool, pod: Pod): boolean {
  const { nodeName = "" } = pod;
  return isHealthy(pod) && (onTrial ? terrain.fresh.has(nodeName) : !terrain.leaving.has(nodeName));
}
