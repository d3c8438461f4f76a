import type { Pod } from "../model/cluster.ts";
import { isFinished, isLive, isTerminating, workloadIdOf } from "../model/pods.ts";
import type { ImageBehaviour } from "./settings.ts";
import type { SimulationEnv } from "./store.ts";
import { AttachDetachController } from "./attach-detach.ts";

/** Starts and stops the pods of every node whose kubelet is reachable. */
export class Kubelets {
  /** By node name, the behaviour of the image that the node runs. */
  readonly traits = new Map<string, ImageBehaviour>();
  readonly #env: SimulationEnv;
  readonly #volumes: AttachDetachController;
  readonly #unreachable = new Set<string>();

  constructor(env: SimulationEnv) {
    this.#env = env;
    this.#volumes = new AttachDetachController(env, (nodeName) => this.isUnreachable(nodeName));
    env.store.onPod.push((pod, previous, removed) => {
      if (removed || pod.nodeName === undefined) return;
      if (isTerminating(pod)) {
        if (!previous || !isTerminating(previous) || previous.finalizers !== pod.finalizers) this.#stop(pod);
      } else if (previous?.nodeName === undefined) {
        if (pod.phase === "Pending") this.#start(pod, pod.nodeName);
        else this.scheduleCompletion(pod);
      }
    });
  }

  isUnreachable(nodeName: string): boolean {
    return this.#unreachable.has(nodeName);
  }

  disconnect(nodeName: string): void {
    this.#unreachable.add(nodeName);
  }

  reconnect(nodeName: string): void {
    if (!this.#unreachable.delete(nodeName)) return;
    for (const pod of this.#env.store.podsOn(nodeName)) {
      if (isTerminating(pod)) this.#stop(pod);
      else if (pod.ready) this.scheduleCompletion(pod);
      else if (!isFinished(pod)) this.#start(pod, nodeName);
    }
  }

  /** Updates a pod's status and returns true, unless the pod has gone or its kubelet is unreachable. */
  protected updateStatus({ uid, nodeName = "" }: Pod, status: Partial<Pod>): boolean {
    const { store } = this.#env;
    const pod = store.pods.get(uid);
    if (!pod || !isLive(pod) || this.isUnreachable(nodeName)) return false;
    store.updatePod(uid, { hasStarted: pod.hasStarted || status.phase === "Running", ...status });
    return true;
  }

  #start(pod: Pod, nodeName: string): void {
    const { timing, behaviours } = this.#env;
    const startMs = behaviours.get(workloadIdOf(pod))?.startMs ?? timing.podStartMs;
    this.#volumes.mount(pod, nodeName, () => this.startContainers(pod, startMs));
  }

  protected startContainers(pod: Pod, startMs: number): void {
    this.#env.clock.schedule(startMs, () => {
      const isRunning = this.updateStatus(pod, { phase: "Running", ready: true, notRunningReason: undefined });
      if (isRunning) this.scheduleCompletion(pod);
    });
  }

  protected scheduleCompletion(pod: Pod): void {
    const { clock, behaviours } = this.#env;
    const runMs = behaviours.get(workloadIdOf(pod))?.runMs ?? Infinity;
    if (runMs < Infinity)
      clock.scheduleWithFullDelay(runMs, () => this.updateStatus(pod, { phase: "Succeeded", ready: false }));
  }

  #stop(pod: Pod): void {
    const { clock, store, timing, behaviours } = this.#env;
    const stopMs = behaviours.get(workloadIdOf(pod))?.stopMs ?? timing.podStopMs;
    clock.schedule(pod.phase === "Running" ? stopMs : timing.reactMs, () => {
      if (!this.isUnreachable(pod.nodeName ?? "")) store.forceDeletePod(pod.uid);
    });
  }
}
