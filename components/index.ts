// This comes first, so that it runs before any module that an old Node.js would fail on.
import "../src/lib/require-node.cts";

export type * from "./common-args.ts";
export type * from "./node-pool/args.ts";
export type * from "./rollout-agent/args.ts";
export { DrainGuard } from "./drain-guard/drain-guard.ts";
export type { DrainGuardArgs } from "./drain-guard/args.ts";
export { NodePool } from "./node-pool/node-pool.ts";
export { RolloutAgent } from "./rollout-agent/rollout-agent.ts";
export type { HeldSummary, RolloutSummary } from "./node-pool/rollout-summary.ts";
export { declareConfiguredPools, type PoolOutputs } from "./node-pool/from-stack-config.ts";
