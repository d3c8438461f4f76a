/**
 * Cordons a primary's node a second time if its operator has let the first cordon pass. Such an operator tries one
 * switchover at each cordon, and does nothing if no replica runs then, or if the primary's role comes to the node later:
 * https://github.com/zalando/postgres-operator/blob/master/pkg/controller/node.go
 */
import type { Pod } from "../../model/cluster.ts";
import type { ClusterView } from "../../model/index/cluster-index.ts";
import { podId, workloadIdOf } from "../../model/pods.ts";
import { allRoleLabelsOf, isExhausted, isReadyWithoutRole, roleLabelsOf } from "./budgets.ts";
import type { NodeDrain } from "./eviction-backlog.ts";
import { surgesOf } from "./singleton-surge.ts";

/** With all its replicas Ready for this long, an operator that was at work would have switched over. */
const SWITCHOVER_TIMEOUT_MS = 120_000;

/** A cordon is lost again if no replica's database runs yet, so the replicas' roles bring one more attempt. */
function attemptKeyOf(cluster: ClusterView, primary: Pod): string {
  const roleLabels = allRoleLabelsOf(cluster, primary);
  const pods = cluster.replicas.get(workloadIdOf(primary))?.pods ?? new Set<Pod>();
  const lacksRole = pods.values().some((pod) => isReadyWithoutRole(pod, roleLabels));
  return `uncordon for ${primary.uid} ${lacksRole ? "without" : "with"} roles`;
}

function isPrimaryWithAllReplicas(cluster: ClusterView, pod: Pod): boolean {
  const id = workloadIdOf(pod);
  const { healthy = 0 } = cluster.replicas.get(id) ?? {};
  return (
    healthy >= Math.max(2, cluster.workloads.get(id)?.replicas ?? 0) &&
    cluster.budgetsOf(pod).some((budget) => isExhausted(budget) && roleLabelsOf(cluster, pod, budget).length > 0)
  );
}

/**
 * Lifts only the cordon, which the next decision puts back because the node's state still says that it drains. A run
 * makes each attempt only once, since it restarts `drainTimeout`.
 */
export function renewMissedCordon({ pool, server, blocked, pods }: NodeDrain): void {
  const { plan, snapshot } = pool;
  const { node, nodeState } = server;
  if (blocked?.blocker.kind !== "operatorBudget" || !nodeState?.cordoned) return;
  const keyOf = (pod: Pod): string => attemptKeyOf(snapshot.cluster, pod);
  const primary = pods.find((pod) => isPrimaryWithAllReplicas(snapshot.cluster, pod) && !plan.isDone(keyOf(pod)));
  if (!primary || !plan.runTimer(keyOf(primary), SWITCHOVER_TIMEOUT_MS)) return;
  // A released pod goes back to its ReplicaSet when its node is uncordoned, and its successor would have to start again.
  if (surgesOf(pool).pods.some(({ nodeName }) => nodeName === node.name)) return;
  plan.inform(`Cordoning node ${node.name} again, so that the operator of pod ${podId(primary)} switches over.`);
  plan.act({ kind: "uncordon", key: keyOf(primary), description: `uncordoning node ${node.name}`, node });
}
