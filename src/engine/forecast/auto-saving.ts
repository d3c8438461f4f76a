/** Works out how much sooner a pool with a small surge would be done with `maxUnavailable: auto`. */
import { growsItsWaves } from "../decide/bounds.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import { type Estimate, estimate, type SIMULATION_LIMITS } from "./estimate.ts";
import { type PoolChange, waveSizes } from "./pool-change.ts";
import { type ForecastSnapshot, poolNameOf, withRolloutSettings } from "./snapshot.ts";
import { secondsOf } from "./timeline.ts";

/** A smaller saving is within the error of the estimate. */
const LEAST_SHARE_SAVED = 0.1;

const withAuto = (change: PoolChange): PoolChange => ({
  ...change,
  goal: withRolloutSettings(change.goal, { ...change.goal.spec.rollout, maxUnavailable: "auto" }),
});

const couldUseAuto = (snapshot: ForecastSnapshot, change: PoolChange): boolean =>
  change.goal.kind === "apply" &&
  change.action !== "rollBack" &&
  !change.goal.spec.controlPlane &&
  change.goal.spec.rollout.maxUnavailable !== "auto" &&
  growsItsWaves(withAuto(change).goal, change.goal.template) &&
  change.leaving.length > 0 &&
  waveSizes(snapshot, change).length > 1;

export interface AutoSavingOptions {
  readonly changes: readonly PoolChange[];
  readonly asConfigured: Estimate;
  readonly limits: typeof SIMULATION_LIMITS;
}

/** Returns the seconds by pool. All the pools that could use the setting are simulated with it together. */
export async function secondsSavedByAuto(
  snapshot: ForecastSnapshot,
  cluster: ClusterView,
  { changes, asConfigured, limits }: AutoSavingOptions,
): Promise<Map<string, number>> {
  const candidates = changes.filter(
    (change) => couldUseAuto(snapshot, change) && asConfigured.pools.get(poolNameOf(change))?.times,
  );
  if (candidates.length === 0) return new Map();
  const changed = changes.map((change) => (candidates.includes(change) ? withAuto(change) : change));
  const { pools } = await estimate(snapshot, cluster, changed, { limits });
  return new Map(
    candidates.map(poolNameOf).flatMap((name) => {
      const before = asConfigured.pools.get(name)?.times?.estimatedSeconds ?? 0;
      const saved = before - (pools.get(name)?.times?.estimatedSeconds ?? Infinity);
      return saved >= LEAST_SHARE_SAVED * before ? [[name, secondsOf(saved * 1000)]] : [];
    }),
  );
}
