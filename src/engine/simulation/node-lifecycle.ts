import type { Node, Pod, Taint } from "../model/cluster.ts";
import { isTerminating } from "../model/pods.ts";
import { tolerates } from "../model/selectors.ts";
import { workQueue } from "./virtual-clock.ts";
import { CORDON_TAINT } from "./scheduler-filters.ts";
import type { Kubelets } from "./kubelets.ts";
import type { Stage } from "./store.ts";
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
  readonly #stage: Stage;
  readonly #kubelets: Kubelets;
  /** By node name: which spell of silence it is in, so that the timers of an earlier one lapse. */
  readonly #outages = new Map<string, object>();

  constructor(stage: Stage, kubelets: Kubelets) {
    const { clock, store, timing } = stage;
    this.#stage = stage;
    this.#kubelets = kubelets;
    const reconcile = workQueue<string>(
      clock,
      () => timing.reactMs,
      (name) => this.#reconcile(name),
    );
    const collect = workQueue<string>(
      clock,
      () => COLLECTION_PERIOD_MS,
      (name) => this.#collect(name),
    );
    store.onNode.push((node, previous, removed) => {
      if (removed) clock.schedule(ORPHAN_QUARANTINE_MS, () => collect(node.name));
      if (node.cordoned !== previous?.cordoned || node.taints !== previous.taints) reconcile(node.name);
      if (this.#isFenced(node)) collect(node.name);
    });
    store.onPod.push((pod) => {
      const node = isTerminating(pod) ? store.nodes.get(pod.nodeName ?? "") : undefined;
      if (node && this.#isFenced(node)) collect(node.name);
    });
  }

  markReady(name: string): void {
    const taints = this.#stage.store.nodes.get(name)?.taints.filter((taint) => !isHealthTaint(taint)) ?? [];
    this.#stage.store.updateNode(name, { ready: true, troubles: [], taints });
  }

  loseContact(name: string): void {
    const { clock, store, timing } = this.#stage;
    if (this.#outages.has(name)) return;
    const outage = {};
    this.#outages.set(name, outage);
    this.#kubelets.silence(name);
    const later = (delayMs: number, step: (node: Node) => void): void =>
      clock.schedule(delayMs, () => {
        const node = store.nodes.get(name);
        if (node && this.#outages.get(name) === outage) step(node);
      });
    later(timing.nodeGraceMs, (node) => this.#markUnreachable(node));
    clock.linger(timing.nodeGraceMs + DEFAULT_TOLERATION_MS, () => {
      later(0, () => this.#expel(name, [{ key: UNREACHABLE, effect: "NoExecute" }]));
    });
  }

  regainContact(name: string): void {
    this.#outages.delete(name);
    this.#kubelets.resume(name);
    this.markReady(name);
  }

  #markUnreachable({ name, taints }: Node): void {
    const { store } = this.#stage;
    store.updateNode(name, {
      ready: false,
      troubles: ["Ready=Unknown: Kubelet stopped posting node status."],
      taints: [
        ...taints.filter((taint) => !isHealthTaint(taint)),
        { key: UNREACHABLE, effect: "NoSchedule" },
        { key: UNREACHABLE, effect: "NoExecute" },
      ],
    });
    for (const { uid, ready } of store.podsOn(name)) if (ready) store.updatePod(uid, { ready: false });
  }

  #reconcile(name: string): void {
    const { store } = this.#stage;
    const node = store.nodes.get(name);
    if (!node) return;
    const others = node.taints.filter(({ key }) => key !== CORDON_TAINT.key);
    const isTainted = others.length < node.taints.length;
    if (node.cordoned !== isTainted) store.updateNode(name, { taints: isTainted ? others : [...others, CORDON_TAINT] });
    const expelling = others.filter((taint) => taint.effect === "NoExecute" && !isHealthTaint(taint));
    if (expelling.length > 0) this.#expel(name, expelling);
  }

  #expel(name: string, taints: readonly Taint[]): void {
    const { store } = this.#stage;
    const stays = (pod: Pod): boolean => pod.mirror || taints.every((taint) => tolerates(pod.needs.tolerations, taint));
    for (const pod of store.podsOn(name)) if (!stays(pod)) store.deletePod(pod.uid);
  }

  #isFenced({ ready, taints }: Node): boolean {
    return !ready && taints.some(({ key }) => key === OUT_OF_SERVICE);
  }

  #collect(name: string): void {
    const { store } = this.#stage;
    const node = store.nodes.get(name);
    if (node && !this.#isFenced(node)) return;
    for (const pod of store.podsOn(name)) if (!node || isTerminating(pod)) store.releasePod(pod.uid);
  }
}
