/** What the engine would do with these goals. Nothing outside the in-memory model is touched. */
import { faultLine, RolloutError } from "../../lib/errors.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Rehearse } from "../loop/background-simulations.ts";
import { parksControllers } from "../model/parking.ts";
import { Stall } from "../simulation/virtual-clock.ts";
import { type Change, describeChange } from "./pool-change.ts";
import { estimate, LIMITS } from "./estimate.ts";
import type { PlanParts, PoolPlan } from "./plan.ts";
import { indexOf, preflight } from "./preflight.ts";
import { nameOf, type Scene, type Task } from "./snapshot.ts";

const UNLESS_ALLOWED = "Its removal will be refused, unless the settings that it was last applied with allow it.";

function describe(scene: Scene, cluster: ClusterView, change: Change): PoolPlan {
  const controllers = parksControllers(change.goal, change.journal) ? (scene.controllers ?? []) : [];
  const pool = {
    ...describeChange(scene, cluster, change),
    parks: controllers.filter(({ isToBeParked }) => isToBeParked).map(({ name }) => name),
  };
  if (!change.hasDefaultSettings || pool.blockers.length === 0) return pool;
  const mayFail = pool.blockers.map((fault) => `${UNLESS_ALLOWED} ${faultLine(fault)}`);
  return { ...pool, verdict: "ready", blockers: [], mayFail, warnings: [...mayFail, ...pool.warnings] };
}

/** A task must come after those that it waits for. */
export async function forecast(scene: Scene, tasks: readonly Task[], limits = LIMITS): Promise<PlanParts> {
  const cluster = indexOf(scene.objects);
  const changes = await preflight(scene, cluster, tasks);
  const pools = changes.map((change) => describe(scene, cluster, change));
  const admitted = changes.filter(({ faults }) => faults.length === 0);
  if (admitted.length === 0) return { pools };
  try {
    const { pools: times, ...rest } = await estimate(scene, cluster, admitted, { limits });
    const timed = pools.map((pool): PoolPlan => {
      const own = times.get(pool.name);
      const warnings = new Set([...(own?.mayFail ?? []), ...pool.warnings, ...(own?.warnings ?? [])]);
      return { ...pool, ...own, warnings: [...warnings] };
    });
    return { ...rest, pools: timed };
  } catch (error) {
    if (!(error instanceof Stall || error instanceof RolloutError)) throw error;
    return {
      pools: pools.map((pool) => (pool.verdict === "ready" ? { ...pool, verdict: "partial" } : pool)),
      gaps: [`No time could be estimated for ${admitted.map(nameOf).join(", ")}. ${error.message}`],
    };
  }
}

/** The plan's `mayFail`, for a run. */
export const rehearseRun: Rehearse = async (scene, tasks, signal) => {
  const cluster = indexOf(scene.objects);
  const admitted = (await preflight(scene, cluster, tasks)).filter(({ faults }) => faults.length === 0);
  if (!admitted.some(({ journal }) => journal?.operation?.changesServers)) return new Map();
  const { pools } = await estimate(scene, cluster, admitted, { signal });
  return new Map([...pools].map(([pool, { mayFail = [] }]) => [pool, mayFail]));
};
