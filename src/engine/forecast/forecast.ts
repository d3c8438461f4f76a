/** Forecasts what the engine would do with some goals. Nothing outside the in-memory model is touched. */
import { formatFieldError, RolloutError } from "../../lib/errors.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Simulate } from "../loop/background-simulations.ts";
import { shouldParkControllers } from "../model/parking.ts";
import { SimulationStalledError } from "../simulation/virtual-clock.ts";
import { type PoolChange, describeChange } from "./pool-change.ts";
import { secondsSavedByAuto } from "./auto-saving.ts";
import { estimate, SIMULATION_LIMITS } from "./estimate.ts";
import { type PlanParts, type PoolPlan, warningFields } from "./plan.ts";
import { buildClusterIndex, preflight } from "./preflight.ts";
import { poolNameOf, type ForecastSnapshot, type ForecastRequest } from "./snapshot.ts";

const UNLESS_ALLOWED = "Its removal will be refused, unless the settings that it was last applied with allow it.";

function poolPlanOf(snapshot: ForecastSnapshot, cluster: ClusterView, change: PoolChange): PoolPlan {
  const controllers = shouldParkControllers(change.goal, change.journal) ? (snapshot.controllers ?? []) : [];
  const pool = {
    ...describeChange(snapshot, cluster, change),
    parks: controllers.filter(({ shouldPark }) => shouldPark).map(({ name }) => name),
  };
  if (!change.hasDefaultSettings || pool.blockers.length === 0) return pool;
  const refusals = pool.blockers.map((blocker) => ({
    reason: blocker.reason,
    message: `${UNLESS_ALLOWED} ${formatFieldError(blocker)}`,
  }));
  const mayFail = refusals.map(({ message }) => message);
  return { ...pool, verdict: "ready", blockers: [], mayFail, ...warningFields([...refusals, ...pool.warningDetails]) };
}

/** Each request must come after the requests that it waits for. */
export async function forecast(
  snapshot: ForecastSnapshot,
  poolRequests: readonly ForecastRequest[],
  limits = SIMULATION_LIMITS,
): Promise<PlanParts> {
  const cluster = buildClusterIndex(snapshot.objects);
  const changes = await preflight(snapshot, cluster, poolRequests);
  const pools = changes.map((change) => poolPlanOf(snapshot, cluster, change));
  const accepted = changes.filter(({ fieldErrors }) => fieldErrors.length === 0);
  if (accepted.length === 0) return { pools };
  try {
    const asConfigured = await estimate(snapshot, cluster, accepted, { limits });
    const savings = await secondsSavedByAuto(snapshot, cluster, { changes: accepted, asConfigured, limits });
    const { pools: estimates, ...rest } = asConfigured;
    const timed = pools.map((pool): PoolPlan => {
      const own = estimates.get(pool.name);
      if (!own) return pool;
      return {
        ...pool,
        ...own.times,
        secondsSavedByAuto: savings.get(pool.name) ?? null,
        mayFail: own.mayFail.map(({ message }) => message),
        ...warningFields([...own.mayFail, ...pool.warningDetails, ...own.warnings]),
      };
    });
    return { ...rest, pools: timed };
  } catch (error) {
    if (!(error instanceof SimulationStalledError || error instanceof RolloutError)) throw error;
    const message = `No time could be estimated for ${accepted.map(poolNameOf).join(", ")}. ${error.message}`;
    return {
      pools: pools.map((pool) => (pool.verdict === "ready" ? { ...pool, verdict: "partial" } : pool)),
      gaps: [{ reason: "PlanIncomplete", message }],
    };
  }
}

/** Gives a real run the same warnings that the plan has in `mayFail`. */
export const simulateRun: Simulate = async (snapshot, poolRequests, signal) => {
  const cluster = buildClusterIndex(snapshot.objects);
  const accepted = (await preflight(snapshot, cluster, poolRequests)).filter(
    ({ fieldErrors }) => fieldErrors.length === 0,
  );
  if (!accepted.some(({ journal }) => journal?.operation?.changesServers)) return new Map();
  const { pools } = await estimate(snapshot, cluster, accepted, { signal });
  return new Map([...pools].map(([pool, { mayFail }]) => [pool, [...mayFail]]));
};
