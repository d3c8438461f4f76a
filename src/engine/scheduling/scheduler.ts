import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Node, Pod, Volume } from "../model/cluster.ts";
import { SchedulerNodes } from "./node-list.ts";
import { Placer } from "./placer.ts";

export interface SchedulerOptions {
  /**
   * Nodes that may take pods, though their own taints and cordon still apply. One with the name of an indexed node
   * stands in for it. Any other is yet to boot: it is a topology domain too, and starts with its DaemonSet pods.
   */
  readonly candidates: readonly Node[];
  /** Names of indexed nodes to treat as removed, with all their pods. */
  readonly absent?: ReadonlySet<string>;
  /**
   * Evicted already, though the index may not show it yet. Like terminating pods, these will soon be gone, so they
   * count for no affinity, anti-affinity or spread. On an open node they still hold resources and ports.
   */
  readonly isEvicted?: (pod: Pod) => boolean;
  /** The pod's claim will be replaced, so this volume ties it to no node. */
  readonly isDiscarded?: (volume: Volume) => boolean;
}

/**
 * Foresees kube-scheduler's hard constraints. It remembers what it has read of the cluster, so make one for each
 * decision, and drop it once the index changes.
 */
export class Scheduler {
  readonly #cluster: ClusterView;
  readonly #options: SchedulerOptions;
  #cachedPlacer: Placer | undefined;

  constructor(cluster: ClusterView, options: SchedulerOptions) {
    this.#cluster = cluster;
    this.#options = options;
  }

  /** Where a replacement for this pod (or the pod itself, if unscheduled) could go, once it has left its node. */
  find(pod: Pod): Node | undefined {
    return this.#placer.find(pod);
  }

  /**
   * As `find`, and promises the place: later answers count the pod there, and no longer on its old node. Each further
   * call with the same pod is for one more replica like it.
   */
  reserve(pod: Pod): Node | undefined {
    return this.#placer.reserve(pod);
  }

  /** Why the pod fits nowhere, such as "2 nodes lack cpu, 1 node is outside the zone of volume pv-3". */
  explain(pod: Pod): string {
    return this.#placer.explain(pod);
  }

  get #placer(): Placer {
    if (this.#cachedPlacer) return this.#cachedPlacer;
    const {
      candidates,
      absent = new Set<string>(),
      isEvicted = () => false,
      isDiscarded = () => false,
    } = this.#options;
    this.#cachedPlacer = new Placer(this.#cluster, new SchedulerNodes(this.#cluster, candidates, absent), {
      isEvicted,
      isDiscarded,
    });
    return this.#cachedPlacer;
  }
}
