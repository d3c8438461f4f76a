export type * from "./args.ts";
export { NodePool, type RolloutSummary } from "./node-pool.ts";
export { declareConfiguredPools, type PoolOutputs } from "./stack.ts";
