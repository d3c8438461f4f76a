import type { Needs, Node, Pod } from "../model/cluster.ts";
import { isLive } from "../model/pods.ts";
import { tolerates } from "../model/selectors.ts";
import { workQueue } from "./virtual-clock.ts";
import { type Cohort, Cohorts, LOAD_LEVELS, type Seat } from "./node-classes.ts";
import { type Filters, filtersFor } from "./scheduler-filters.ts";
import type { Stage } from "./store.ts";

const BACKOFF_MS = 1000;
/** Like kube-scheduler in a large cluster, it scores only some of the nodes that fit. */
const CANDIDATES_PER_COHORT = 6;
const SIBLING_PENALTY = LOAD_LEVELS / 4;
const SOFT_TAINT_PENALTY = LOAD_LEVELS * 3;

function candidatesIn({ byLoad }: Cohort, filters: Filters): Seat[] {
  const found: Seat[] = [];
  for (const row of byLoad) {
    if (!row) continue;
    for (const seat of row) {
      if (filters.node(seat.node) && found.push(seat) === CANDIDATES_PER_COHORT) return found;
    }
  }
  return found;
}

/** Binds each pod to a lightly loaded node that fits it, and tries the rest again when something changes. */
export class Scheduler {
  readonly #stage: Stage;
  readonly #cohorts: Cohorts;
  readonly #parked = new Set<string>();
  /** Needs that fitted nowhere since the last change, so that a pod's siblings do not each search again. */
  readonly #hopeless = new Set<Needs>();

  constructor(stage: Stage) {
    const { clock, store, timing } = stage;
    this.#stage = stage;
    this.#cohorts = new Cohorts(store);
    const retry = workQueue(
      clock,
      () => BACKOFF_MS,
      () => [...this.#parked].forEach((uid) => this.#place(uid)),
    );
    const noticeChange = (): void => {
      if (this.#hopeless.size > 0) this.#hopeless.clear();
      if (this.#parked.size > 0) retry("parked");
    };
    store.onNode.push(noticeChange);
    store.onPod.push((pod, previous) => {
      if (pod.nodeName !== undefined) noticeChange();
      else if (!previous) clock.schedule(timing.reactMs, () => this.#place(pod.uid));
    });
  }

  #place(uid: string): void {
    const { store } = this.#stage;
    this.#parked.delete(uid);
    const pod = store.pods.get(uid);
    if (!pod || pod.nodeName !== undefined || !isLive(pod)) return;
    const node = this.#hopeless.has(pod.needs) && pod.claims.length === 0 ? undefined : this.#choose(pod);
    if (node) {
      store.updatePod(uid, { nodeName: node.name, unschedulable: false, trouble: undefined });
      return;
    }
    this.#parked.add(uid);
    if (pod.claims.length === 0) this.#hopeless.add(pod.needs);
    if (pod.unschedulable) return;
    store.updatePod(uid, { unschedulable: true, trouble: `0/${store.nodes.size} nodes are available` });
  }

  #choose(pod: Pod): Node | undefined {
    const filters = filtersFor(this.#stage.store.index, this.#cohorts, pod);
    let best: Node | undefined;
    let lowest = Infinity;
    for (const cohort of this.#cohorts.all()) {
      if (!filters.cohort(cohort.sample)) continue;
      const isShunned = cohort.sample.taints.some((taint) => !tolerates(pod.needs.tolerations, taint));
      for (const { node, level } of candidatesIn(cohort, filters)) {
        const crowding = Math.min(this.#cohorts.siblingsOn(node.name, pod), 4) * SIBLING_PENALTY;
        const cost = level + crowding + (isShunned ? SOFT_TAINT_PENALTY : 0);
        if (cost < lowest) [best, lowest] = [node, cost];
      }
    }
    return best;
  }
}
