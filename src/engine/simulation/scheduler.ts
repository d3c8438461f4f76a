import type { SchedulingConstraints, Node, Pod } from "../model/cluster.ts";
import { isLive, isTerminating } from "../model/pods.ts";
import { tolerates } from "../model/selectors.ts";
import { workQueue } from "./virtual-clock.ts";
import { type NodeClass, NodeClasses, LOAD_LEVELS, type NodeEntry } from "./node-classes.ts";
import { byLeastHarm, preemptionOn } from "./preemption.ts";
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
  /** By UID, the pods that wait for their victims to go. */
  readonly #nominations = new Map<string, { readonly pod: Pod; readonly nodeName: string }>();
  /** No pod has ever had a lower priority than this, so a pod that is no higher need not look for victims. */
  #lowestPriority = Infinity;

  constructor(env: SimulationEnv) {
    const { clock, store, timing } = env;
    this.#env = env;
    this.#nodeClasses = new NodeClasses(store);
    const retry = workQueue(
      clock,
      () => BACKOFF_MS,
      () => this.#retry(),
    );
    const onClusterChange = (): void => {
      if (this.#knownUnschedulable.size > 0) this.#knownUnschedulable.clear();
      if (this.#unschedulable.size > 0) retry("unschedulable");
    };
    store.onNode.push(onClusterChange);
    store.onChange.add(({ kind }) => {
      if (kind === "attachment") onClusterChange();
    });
    store.onPod.push((pod, previous) => {
      this.#lowestPriority = Math.min(this.#lowestPriority, pod.constraints.priority);
      if (pod.nodeName !== undefined || !isLive(pod)) this.#nominations.delete(pod.uid);
      if (pod.nodeName !== undefined) onClusterChange();
      else if (!previous || (previous.isGated && !pod.isGated))
        clock.schedule(timing.reactMs, () => this.#schedule(pod.uid));
    });
  }

  #retry(): void {
    const priorityOf = (uid: string): number => this.#env.store.pods.get(uid)?.constraints.priority ?? 0;
    for (const uid of [...this.#unschedulable].sort((a, b) => priorityOf(b) - priorityOf(a))) this.#schedule(uid);
  }

  #schedule(uid: string): void {
    const { store } = this.#env;
    this.#unschedulable.delete(uid);
    const pod = store.pods.get(uid);
    if (!pod || pod.nodeName !== undefined || !isLive(pod) || pod.isGated) return;
    const mayPreempt = pod.constraints.preempts && pod.constraints.priority > this.#lowestPriority;
    if (mayPreempt || pod.claims.length > 0 || !this.#knownUnschedulable.has(pod.constraints)) {
      const filters = filtersFor(store.index, this.#nodeClasses, pod, (node) => this.#nominatedAgainst(pod, node));
      const node = this.#selectNode(pod, filters);
      if (node) return store.bindPod(uid, node.name);
      if (mayPreempt) this.#preempt(pod, filters);
    }
    this.#unschedulable.add(uid);
    if (pod.claims.length === 0) this.#knownUnschedulable.add(pod.constraints);
    if (pod.unschedulable) return;
    store.updatePod(uid, { unschedulable: true, notRunningReason: `0/${store.nodes.size} nodes are available` });
  }

  #nominatedAgainst({ uid, constraints }: Pod, { name }: Node): Pod[] {
    if (this.#nominations.size === 0) return [];
    return [...this.#nominations.values()]
      .filter(({ pod, nodeName }) => nodeName === name && pod.uid !== uid)
      .flatMap(({ pod }) => (pod.constraints.priority >= constraints.priority ? pod : []));
  }

  #preempt(pod: Pod, filters: SchedulerFilters): void {
    const { store } = this.#env;
    const isVictim = (other: Pod): boolean =>
      isTerminating(other) && other.constraints.priority < pod.constraints.priority;
    if (store.podsOn(this.#nominations.get(pod.uid)?.nodeName ?? "").some(isVictim)) return;
    this.#nominations.delete(pod.uid);
    const [best] = [...store.nodes.values()]
      .filter((node) => filters.nodeClass(node) && filters.nodeApartFromRoom(node))
      .flatMap((node) => preemptionOn(store.index, node, pod, this.#nominatedAgainst(pod, node)) ?? [])
      .sort(byLeastHarm);
    if (!best) return;
    this.#nominations.set(pod.uid, { pod, nodeName: best.node.name });
    for (const { uid } of best.victims) store.deletePod(uid);
  }

  #selectNode(pod: Pod, filters: SchedulerFilters): Node | undefined {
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
