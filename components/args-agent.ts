import type { Input } from "@pulumi/pulumi";

/** Hands the pool's rollouts to the agent in the cluster. */
export interface PoolAgentArgs {
  readonly wait?: Input<boolean>;
}
