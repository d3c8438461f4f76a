export type * from "./args.ts";
export { DrainGuard } from "./drain-guard.ts";
export type { DrainGuardArgs } from "./guard/args.ts";
export { NodePool, type RolloutSummary } from "./node-pool.ts";
export { RolloutAgent } from "./rollout-agent.ts";
export { declareConfiguredPools, type PoolOutputs } from "./stack.ts";
