import { workloadIdOf } from "../../model/pods.ts";
import { matches } from "../../model/selectors.ts";
import type { Snapshot } from "../snapshot.ts";
import type { WorkloadHealth } from "./workload-health.ts";
import type { WorkloadRecovery } from "./workload-recovery.ts";

/** The workloads behind admission webhooks. While one is down, evictions go unchecked or replacements are refused. */
export interface WebhookBackends {
  /** These move one replica at a time. A replica that fits nowhere is not waited for, as it may need the others gone. */
  readonly paced: ReadonlySet<string>;
  /** These backends have one replica. */
  readonly singleReplica: ReadonlySet<string>;
  /** The rollout's own move has left this backend with no healthy pod. */
  readonly down: string | undefined;
}

export function webhookBackendsOf(
  { cluster, expectations }: Snapshot,
  health: WorkloadHealth,
  { missingPods }: WorkloadRecovery,
  unschedulableWorkloads: ReadonlySet<string>,
): WebhookBackends {
  const { webhooks } = cluster;
  const pods = webhooks.flatMap(({ namespace, selector }) => cluster.podsMatching([namespace], selector));
  const all = new Set(pods.map(workloadIdOf));
  // A backend may have no pod at all just now, so it is recognised by the pod that was evicted.
  const down = missingPods.keys().find((id) => {
    const pod = health.healthy(id) === 0 ? expectations.moves.get(id)?.evictedPods.at(-1) : undefined;
    return webhooks.some(({ namespace, selector }) => pod?.namespace === namespace && matches(selector, pod.labels));
  });
  return {
    paced: all.difference(unschedulableWorkloads),
    singleReplica: new Set([...all].filter((id) => health.desired(id) === 1)),
    down,
  };
}
