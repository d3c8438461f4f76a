import type { SchedulingConstraints, Node, Pod } from "../model/cluster.ts";
import { isLive } from "../model/pods.ts";
import { tolerates } from "../model/selectors.ts";
import { workQueue } from "./virtual-clock.ts";
import { type NodeClass, NodeClasses, LOAD_LEVELS, type NodeEntry } from "./node-classes.ts";
import { type SchedulerFilters, filtersFor } from "./scheduler-filters.ts";
import type { SimulationEnv } from "./store.ts";

const BACKOFF_MS = 1000;
/** Like kube-scheduler in a large cluster, this scheduler scores only some of the nodes that fit. */
const CANDIDATES_PER_NODE_CLASS = 6;
const SAME_WORKLOAD_PENALTY = LOAD_LEVELS / 4;
const PREFER_NO_SCHEDULE_PENALTY = LOAD_LEVELS * 3;

function candidatesIn({ byLoad }: NodeClass, filters: SchedulerFilters): NodeEntry[] {
  const found: NodeEntry[] = [];
  for (const row of byLoad) {
    if (!row) continue;
    for (const entry of row) {
      if (filters.node(entry.node) && found.push(entry) === CANDIDATES_PER_NODE_CLASS) return found;
    }
  }
  return found;
}

/** Binds each pod to a lightly loaded node that fits it, and tries the rest again when something changes. */
export class Scheduler {
  readonly #env: SimulationEnv;
  readonly #nodeClasses: NodeClasses;
  readonly #unschedulable = new Set<string>();
  /** The constraints that have fitted nowhere since the last change, so that a pod's siblings need not search again. */
  readonly #knownUnschedulable = new Set<SchedulingConstraints>();

  constructor(env: SimulationEnv) {
    const { clock, store, timing } = env;
    this.#env = env;
    this.#nodeClasses = new NodeClasses(store);
    const retry = workQueue(
      clock,
      () => BACKOFF_MS,
      () => [...this.#unschedulable].forEach((uid) => this.#schedule(uid)),
    );
    const onClusterChange = (): void => {
      if (this.#knownUnschedulable.size > 0) this.#knownUnschedulable.clear();
      if (this.#unschedulable.size > 0) retry("unschedulable");
    };
    store.onNode.push(onClusterChange);
    store.onPod.push((pod, previous) => {
      if (pod.nodeName !== undefined) onClusterChange();
      else if (!previous) clock.schedule(timing.reactMs, () => this.#schedule(pod.uid));
    });
  }

  #schedule(uid: string): void {
    const { store } = this.#env;
    this.#unschedulable.delete(uid);
    const pod = store.pods.get(uid);
    if (!pod || pod.nodeName !== undefined || !isLive(pod)) return;
    const node =
      this.#knownUnschedulable.has(pod.constraints) && pod.claims.length === 0 ? undefined : this.#selectNode(pod);
    if (node) {
      store.updatePod(uid, { nodeName: node.name, unschedulable: false, notRunningReason: undefined });
      return;
    }
    this.#unschedulable.add(uid);
    if (pod.claims.length === 0) this.#knownUnschedulable.add(pod.constraints);
    if (pod.unschedulable) return;
    store.updatePod(uid, { unschedulable: true, notRunningReason: `0/${store.nodes.size} nodes are available` });
  }

  #selectNode(pod: Pod): Node | undefined {
    const filters = filtersFor(this.#env.store.index, this.#nodeClasses, pod);
    let best: Node | undefined;
    let lowest = Infinity;
    for (const nodeClass of this.#nodeClasses.all()) {
      if (!filters.nodeClass(nodeClass.sample)) continue;
      const hasUntoleratedTaint = nodeClass.sample.taints.some(
        (taint) => !tolerates(pod.constraints.tolerations, taint),
      );
      for (const { node, level } of candidatesIn(nodeClass, filters)) {
        const spreadPenalty = Math.min(this.#nodeClasses.replicasOn(node.name, pod), 4) * SAME_WORKLOAD_PENALTY;
        const cost = level + spreadPenalty + (hasUntoleratedTaint ? PREFER_NO_SCHEDULE_PENALTY : 0);
        if (cost < lowest) [best, lowest] = [node, cost];
      }
    }
    return best;
  }
}
