import type { Node, Pod, Taint } from "../model/cluster.ts";
import { isTerminating } from "../model/pods.ts";
import { tolerates } from "../model/selectors.ts";
import { workQueue } from "./virtual-clock.ts";
import { CORDON_TAINT } from "./scheduler-filters.ts";
import type { Kubelets } from "./kubelets.ts";
import type { SimulationEnv } from "./store.ts";
import { OUT_OF_SERVICE } from "./attach-detach.ts";

const NOT_READY = "node.kubernetes.io/not-ready";
const UNREACHABLE = "node.kubernetes.io/unreachable";
const DEFAULT_TOLERATION_MS = 300_000;
const COLLECTION_PERIOD_MS = 20_000;
const ORPHAN_QUARANTINE_MS = 40_000;

const isHealthTaint = ({ key }: Taint): boolean => key === NOT_READY || key === UNREACHABLE;

export const NOT_READY_TAINT: Taint = { key: NOT_READY, effect: "NoSchedule" };

/** The node lifecycle controller, the taint manager and the pod garbage collector. */
export class NodeLifecycle {
  readonly #env: SimulationEnv;
  readonly #kubelets: Kubelets;
  /**
   * By node name, a token for the current outage. A timer from an earlier outage has another token, and does nothing.
   */
  readonly #outages = new Map<string, object>();

  constructor(env: SimulationEnv, kubelets: Kubelets) {
    const { clock, store, timing } = env;
    this.#env = env;
    this.#kubelets = kubelets;
    const reconcile = workQueue<string>(
      clock,
      () => timing.reactMs,
      (name) => this.#reconcile(name),
    );
    const collect = workQueue<string>(
      clock,
      () => COLLECTION_PERIOD_MS,
      (name) => this.#garbageCollectPods(name),
    );
    store.onNode.push((node, previous, removed) => {
      if (removed) clock.schedule(ORPHAN_QUARANTINE_MS, () => collect(node.name));
      if (node.cordoned !== previous?.cordoned || node.taints !== previous.taints) reconcile(node.name);
      if (this.#isOutOfService(node)) collect(node.name);
    });
    store.onPod.push((pod) => {
      const node = isTerminating(pod) ? store.nodes.get(pod.nodeName ?? "") : undefined;
      if (node && this.#isOutOfService(node)) collect(node.name);
    });
  }

  markReady(name: string): void {
    const taints = this.#env.store.nodes.get(name)?.taints.filter((taint) => !isHealthTaint(taint)) ?? [];
    this.#env.store.updateNode(name, { ready: true, unreachable: false, badConditions: [], taints });
  }

  loseContact(name: string): void {
    const { clock, store, timing } = this.#env;
    if (this.#outages.has(name)) return;
    const outage = {};
    this.#outages.set(name, outage);
    this.#kubelets.disconnect(name);
    const later = (delayMs: number, step: (node: Node) => void): void =>
      clock.schedule(delayMs, () => {
        const node = store.nodes.get(name);
        if (node && this.#outages.get(name) === outage) step(node);
      });
    later(timing.nodeGraceMs, (node) => this.#markUnreachable(node));
    clock.scheduleWithFullDelay(timing.nodeGraceMs + DEFAULT_TOLERATION_MS, () => {
      later(0, () => this.#evictByTaints(name, [{ key: UNREACHABLE, effect: "NoExecute" }]));
    });
  }

  regainContact(name: string): void {
    this.#outages.delete(name);
    this.#kubelets.reconnect(name);
    this.markReady(name);
  }

  #markUnreachable({ name, taints }: Node): void {
    const { store } = this.#env;
    store.updateNode(name, {
      ready: false,
      unreachable: true,
      badConditions: ["Ready=Unknown: Kubelet stopped posting node status."],
      taints: [
        ...taints.filter((taint) => !isHealthTaint(taint)),
        { key: UNREACHABLE, effect: "NoSchedule" },
        { key: UNREACHABLE, effect: "NoExecute" },
      ],
    });
    for (const { uid, ready } of store.podsOn(name)) if (ready) store.updatePod(uid, { ready: false });
  }

  #reconcile(name: string): void {
    const { store } = this.#env;
    const node = store.nodes.get(name);
    if (!node) return;
    const others = node.taints.filter(({ key }) => key !== CORDON_TAINT.key);
    const isTainted = others.length < node.taints.length;
    if (node.cordoned !== isTainted) store.updateNode(name, { taints: isTainted ? others : [...others, CORDON_TAINT] });
    const noExecute = others.filter((taint) => taint.effect === "NoExecute" && !isHealthTaint(taint));
    if (noExecute.length > 0) this.#evictByTaints(name, noExecute);
  }

  #evictByTaints(name: string, taints: readonly Taint[]): void {
    const { store } = this.#env;
    const stays = (pod: Pod): boolean =>
      pod.mirror || taints.every((taint) => tolerates(pod.constraints.tolerations, taint));
    for (const pod of store.podsOn(name)) if (!stays(pod)) store.deletePod(pod.uid);
  }

  #isOutOfService({ ready, taints }: Node): boolean {
    return !ready && taints.some(({ key }) => key === OUT_OF_SERVICE);
  }

  #garbageCollectPods(name: string): void {
    const { store } = this.#env;
    const node = store.nodes.get(name);
    if (node && !this.#isOutOfService(node)) return;
    for (const pod of store.podsOn(name)) if (!node || isTerminating(pod)) store.forceDeletePod(pod.uid);
  }
}
