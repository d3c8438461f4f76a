// This comes first, so that it runs before any module that an old Node.js would fail on.
import "../connect/require-node.cts";

export type * from "./args.ts";
export { DrainGuard } from "./drain-guard.ts";
export type { DrainGuardArgs } from "./guard/args.ts";
export { NodePool } from "./node-pool.ts";
export { RolloutAgent } from "./rollout-agent.ts";
export type { RolloutSummary } from "./rollout-summary.ts";
export { declareConfiguredPools, type PoolOutputs } from "./stack.ts";
