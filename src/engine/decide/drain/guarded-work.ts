/**
 * A pod with the restart policy Never may be work that will end, or a server that waits to be asked to leave, as a
 * virtual machine does for its migration. Asking is harmless where a webhook or a budget would turn the request down.
 */
import type { Pod } from "../../model/cluster.ts";
import { podId } from "../../model/pods.ts";
import type { PoolContext } from "../pool-context.ts";
import { budgetsFor, isExhausted } from "./budgets.ts";

/** Returns true if something other than the rollout decides when the pod goes. A dry run finds out about webhooks. */
export function isEvictionGuarded({ plan, snapshot: { cluster, expectations } }: PoolContext, pod: Pod): boolean {
  if (expectations.guardedWork.has(pod.uid) || budgetsFor(cluster, pod).some(isExhausted)) return true;
  const key = `dry run ${pod.uid}`;
  const description = `trying the eviction of pod ${podId(pod)} as a dry run`;
  if (!plan.state.results.has(key)) plan.act({ kind: "dryRunEviction", key, description, pod });
  return false;
}
