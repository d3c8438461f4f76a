import { deadNodes } from "../decide/drain/workload-health.ts";
import type { CloudView } from "../model/cloud.ts";
import type { Pod } from "../model/cluster.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import { isHealthy, isLive, workloadIdOf } from "../model/pods.ts";
import { matches } from "../model/selectors.ts";

/**
 * Holds the evictions that are decided and not yet sent. Each counted on the other pods of its workload and budget, so
 * it is withdrawn if one of those goes down or leaves the budget meanwhile, and the next decision takes it up afresh.
 */
export class QueuedEvictions {
  readonly #cluster: ClusterView;
  /** Maps a pod's UID to the ids of its workload and budgets. */
  readonly #queued = new Map<string, readonly string[]>();
  #deadNodes = new Set<string>();

  constructor(cluster: ClusterView) {
    this.#cluster = cluster;
  }

  add(pod: Pod): void {
    this.#queued.set(pod.uid, this.#idsOf(pod));
  }

  /** Takes the eviction off the queue, and returns false if it has been withdrawn. */
  take({ uid }: Pod): boolean {
    const ids = this.#queued.get(uid);
    this.#queued.delete(uid);
    if (!ids) return false;
    // A replica that was promoted while it waited has other budgets than those that the decision went by.
    const pod = this.#cluster.pods.get(uid);
    return !pod || !isLive(pod) || new Set(ids).symmetricDifference(new Set(this.#idsOf(pod))).size === 0;
  }

  /** The index must not have the change yet. */
  observePod(pod: Pod, isGone: boolean): void {
    const before = this.#cluster.pods.get(pod.uid);
    if (!before || this.#queued.size === 0) return;
    const staysInBudgets = this.#cluster.budgetsOf(before).every(({ selector }) => matches(selector, pod.labels));
    if (isGone || !isHealthy(pod) || !staysInBudgets) this.#withdrawFor([before]);
  }

  /** The pods of a node that is down may read as Ready for a minute more. */
  observeNodes(cloud: CloudView): void {
    const before = this.#deadNodes;
    this.#deadNodes = deadNodes({ cloud, cluster: this.#cluster });
    for (const name of this.#deadNodes.difference(before))
      this.#withdrawFor([...this.#cluster.loadOf(name).movable.keys()]);
  }

  #withdrawFor(pods: readonly Pod[]): void {
    const lost = new Set(pods.filter(isHealthy).flatMap((pod) => this.#idsOf(pod)));
    if (lost.size === 0) return;
    for (const [uid, ids] of this.#queued) if (ids.some((id) => lost.has(id))) this.#queued.delete(uid);
  }

  #idsOf(pod: Pod): string[] {
    return [workloadIdOf(pod), ...this.#cluster.budgetsOf(pod).map(({ id }) => id)];
  }
}
