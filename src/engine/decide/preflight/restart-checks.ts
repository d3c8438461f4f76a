/** Finds the pods that would be down together while their node restarts, because their volumes exist only there. */
import { keepsDisks } from "../../model/in-place.ts";
import type { Pod } from "../../model/cluster.ts";
import type { ClusterView } from "../../model/index/cluster-index.ts";
import { isHealthy, podId, workloadIdOf } from "../../model/pods.ts";
import { formatList } from "../../../lib/text.ts";
import { isOperatorManaged } from "../drain/budgets.ts";
import { podsAtOnceOf } from "../drain/move-pace.ts";
import type { PoolContext } from "../pool-context.ts";
import { localDataOn } from "../scale-down/local-data.ts";
import type { PodFindings } from "./pod-findings.ts";

function podsTiedToRestartingNodes(pool: PoolContext): Pod[] {
  const { storage } = pool.snapshot.cluster;
  const restarting = pool.membership.leaving.filter(({ outdated }) => outdated);
  const users = localDataOn(pool, restarting).flatMap(({ volume }) =>
    volume?.nodeAffinity ? [...storage.usersOf(volume)] : [],
  );
  return [...new Set(users)].filter(isHealthy);
}

/** Returns why these pods, which share a node and a budget or a workload, may not all be down, if they may not. */
function objectionTo(cluster: ClusterView, pod: Pod, count: number): string | undefined {
  const id = workloadIdOf(pod);
  const [budget] = cluster.budgetsOf(pod);
  const { live = 0 } = cluster.replicas.get(id) ?? {};
  if (count === 1 || (budget && isOperatorManaged(cluster, pod, budget))) return undefined;
  if (count === live) return `${id} has no others. Move one of them.`;
  if (count <= podsAtOnceOf(cluster, pod, live)) return undefined;
  if (cluster.workloads.get(id)?.ordered) return `${id} is OrderedReady, so it loses one at a time. Move one of them.`;
  return budget
    ? `PodDisruptionBudget ${budget.id} does not allow that. Relax the budget, or move one of them.`
    : `${id} cannot spare that many. Give it a PodDisruptionBudget that allows it, or move one of them.`;
}

export function checkRestarts(pool: PoolContext, findings: PodFindings): void {
  if (!keepsDisks(pool.operation.target) || pool.spec.rollout.onDrainTimeout === "force") return;
  const { cluster } = pool.snapshot;
  const limitedBy = (pod: Pod): string => cluster.budgetsOf(pod)[0]?.id ?? workloadIdOf(pod);
  const together = Map.groupBy(podsTiedToRestartingNodes(pool), (pod) => `${pod.nodeName ?? ""} ${limitedBy(pod)}`);
  for (const pods of together.values()) {
    const [pod] = pods;
    const objection = pod && objectionTo(cluster, pod, pods.length);
    if (!pod || objection === undefined) continue;
    const text = (): string =>
      `${formatList(pods.map(podId).sort())} have their volumes on node ${pod.nodeName ?? ""}, so they would be down ` +
      `together while it restarts. ${objection}`;
    findings.refuse(pod, "WorkloadDisruption", "", text);
  }
}
