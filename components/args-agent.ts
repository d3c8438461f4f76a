import type { Input } from "@pulumi/pulumi";
import type { Duration } from "./args-common.ts";

/** Hands the pool's rollouts to the agent in the cluster. Its hooks, user data and keys go in the agent's spec. */
export interface PoolAgentArgs {
  /**
   * With `false`, the update returns once the agent has taken the rollout on, and a later one reports how it ended.
   * A delete always waits.
   *
   * @defaultValue `true`
   */
  readonly wait?: Input<boolean>;
  /** How long the agent may be silent before the update fails. @defaultValue `"5m"` */
  readonly timeout?: Input<Duration>;
}
