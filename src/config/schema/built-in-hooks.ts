/** The hooks that the schema adds to those that the user wrote. */
import type { BalancerSpec, SilenceSpec } from "./balancers-and-silences.ts";

export type BalancerPoolStep = "check" | "withdraw" | "enter" | "restore" | "remove" | "settle";
export type ServiceStep = "check" | "withdraw" | "enter";
export type SilenceStep = "check" | "begin" | "end";

export type BuiltInHook =
  | { readonly kind: "pool"; readonly step: BalancerPoolStep; readonly balancer: BalancerSpec }
  /** One label takes a node out of all Services, so one hook handles them all. */
  | { readonly kind: "services"; readonly step: ServiceStep; readonly balancers: readonly BalancerSpec[] }
  | { readonly kind: "pause"; readonly ms: number }
  | { readonly kind: "silence"; readonly step: SilenceStep; readonly silence: SilenceSpec }
  /** Sends the hook's `job` as a dry run, or runs its `prometheus` query and ignores the values. */
  | { readonly kind: "dryRun" }
  /** Deletes the pool's Jobs from the namespace of the hook's `job`. */
  | { readonly kind: "deleteJobs" };
