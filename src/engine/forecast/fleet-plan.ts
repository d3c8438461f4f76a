/** The plan of a config with `clusters`. Each of its clusters has a plan of the published format. */
import type { ClusterPlan, PlanVerdict } from "./plan.ts";

export interface FleetPlan {
  readonly version: 1;
  readonly verdict: PlanVerdict;
  /** Each after those that it is promoted from. */
  readonly clusters: readonly ClusterPlan[];
}

const WORST_FIRST: readonly PlanVerdict[] = ["blocked", "partial", "ready"];

export const assembleFleetPlan = (clusters: readonly ClusterPlan[]): FleetPlan => ({
  version: 1,
  verdict: WORST_FIRST.find((verdict) => clusters.some((plan) => plan.verdict === verdict)) ?? "unchanged",
  clusters,
});
