import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Node, Pod } from "../model/cluster.ts";
import { SchedulerNodes } from "./node-list.ts";
import { type NodeRoom, type Placement, Placer, type PlacerOptions } from "./placer.ts";

export interface SchedulerOptions extends PlacerOptions {
  /**
   * The nodes that may take pods. Their own taints and cordons still apply. A candidate with the name of an existing
   * node replaces that node. Any other has yet to boot: it forms a topology domain too, and starts with its DaemonSet
   * pods.
   */
  readonly candidates: readonly Node[];
  /** The names of existing nodes to treat as removed, with all their pods. */
  readonly absent?: ReadonlySet<string>;
}

/**
 * Predicts where kube-scheduler's hard constraints let a pod go. A Scheduler caches what it reads of the cluster, so
 * make one for each decision and drop it once the index changes.
 */
export class Scheduler {
  readonly #cluster: ClusterView;
  readonly #options: SchedulerOptions;
  #cachedNodes: SchedulerNodes | undefined;
  #cachedPlacer: Placer | undefined;

  constructor(cluster: ClusterView, options: SchedulerOptions) {
    this.#cluster = cluster;
    this.#options = options;
  }

  /**
   * Finds a node for this pod's replacement once the pod has left its node, or for the pod itself if it is unscheduled.
   */
  find(pod: Pod): Node | undefined {
    return this.#placer.place(pod, { reserves: false })?.node;
  }

  /**
   * Finds a node as `find` does, and reserves room on it: later calls count the pod there, and no longer on its old
   * node. Each further call with the same pod reserves room for one more replica like it.
   */
  reserve(pod: Pod): Node | undefined {
    return this.place(pod)?.node;
  }

  /** Reserves room as `reserve` does, and also says what it takes to get the pod there. */
  place(pod: Pod): Placement | undefined {
    return this.#placer.place(pod, { reserves: true });
  }

  /** Lists the nodes that have room for pods like this one, until they have `enough` places between them. */
  roomsFor(pod: Pod, enough: number): NodeRoom[] {
    return this.#placer.roomsFor(pod, enough);
  }

  /** Says why the pod fits nowhere, such as "2 nodes lack cpu, 1 node is outside the zone of volume pv-3". */
  explain(pod: Pod): string {
    return this.#placer.explain(pod);
  }

  /** Returns a scheduler that starts afresh on the same nodes, and need not read them again. */
  withoutReservations(): Scheduler {
    const fresh = new Scheduler(this.#cluster, this.#options);
    fresh.#cachedNodes = this.#cachedNodes;
    return fresh;
  }

  get #placer(): Placer {
    if (this.#cachedPlacer) return this.#cachedPlacer;
    const { candidates, absent = new Set<string>() } = this.#options;
    this.#cachedNodes ??= new SchedulerNodes(this.#cluster, candidates, absent);
    return (this.#cachedPlacer = new Placer(this.#cluster, this.#cachedNodes, this.#options));
  }
}
