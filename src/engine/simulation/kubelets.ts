import { remembered } from "../../lib/memo.ts";
import type { Pod } from "../model/cluster.ts";
import { isFinished, isLive, isTerminating, workloadIdOf } from "../model/pods.ts";
import type { ImageTraits } from "./settings.ts";
import type { Stage } from "./store.ts";
import { Volumes } from "./attach-detach.ts";

const FIRST_BACKOFF_MS = 10_000;
const LONGEST_BACKOFF_MS = 300_000;
/** A real crash loop never ends. This one stops counting, so that the clock can run dry. */
const MAX_RESTARTS = 6;
const MAX_RELAPSES = 20;

function crashesOn({ crashes }: ImageTraits, pod: Pod): boolean {
  if (crashes === true) return pod.owner?.kind !== "DaemonSet";
  const id = workloadIdOf(pod);
  return crashes?.some((name) => id === name || id.endsWith(`/${name}`)) ?? false;
}

/** Starts and stops the pods of every node whose kubelet can be heard. */
export class Kubelets {
  /** By node name. */
  readonly traits = new Map<string, ImageTraits>();
  readonly #stage: Stage;
  readonly #volumes: Volumes;
  readonly #silent = new Set<string>();
  /** By workload id: the pods that crash once it has no healthy pod. */
  readonly #dependents = new Map<string, Map<string, Pod>>();

  constructor(stage: Stage) {
    this.#stage = stage;
    this.#volumes = new Volumes(stage, (nodeName) => this.isSilent(nodeName));
    stage.store.onPod.push((pod, previous, removed) => {
      if (this.#dependents.size > 0) this.#noticeDependency(workloadIdOf(pod));
      if (removed || pod.nodeName === undefined) return;
      if (isTerminating(pod)) {
        if (!previous || !isTerminating(previous) || previous.finalizers !== pod.finalizers) this.#stop(pod);
      } else if (previous?.nodeName === undefined) {
        if (pod.phase === "Pending") this.#start(pod, pod.nodeName);
        else this.#work(pod);
      }
    });
  }

  isSilent(nodeName: string): boolean {
    return this.#silent.has(nodeName);
  }

  silence(nodeName: string): void {
    this.#silent.add(nodeName);
  }

  resume(nodeName: string): void {
    if (!this.#silent.delete(nodeName)) return;
    for (const pod of this.#stage.store.podsOn(nodeName)) {
      if (isTerminating(pod)) this.#stop(pod);
      else if (pod.ready) this.#work(pod);
      else if (!isFinished(pod)) this.#start(pod, nodeName);
    }
  }

  /** Updates a pod's status, unless it has left or its kubelet is silent. */
  #report({ uid, nodeName = "" }: Pod, status: Partial<Pod>): boolean {
    const { store } = this.#stage;
    const pod = store.pods.get(uid);
    if (!pod || !isLive(pod) || this.isSilent(nodeName)) return false;
    store.updatePod(uid, status);
    return true;
  }

  #start(pod: Pod, nodeName: string): void {
    const { clock, timing, behaviours } = this.#stage;
    const traits = this.traits.get(nodeName) ?? {};
    const extraMs = pod.owner?.kind === "DaemonSet" ? (traits.daemonDelayMs ?? 0) : 0;
    const startMs = behaviours.get(workloadIdOf(pod))?.startMs ?? timing.podStartMs;
    this.#volumes.mount(pod, nodeName, () => {
      if (extraMs === Infinity) clock.schedule(startMs, () => this.#crash(pod, 1));
      else clock.schedule(startMs + extraMs, () => this.#run(pod, traits));
    });
  }

  #run(pod: Pod, traits: ImageTraits, relapses = 0): void {
    const { clock, behaviours } = this.#stage;
    const { neverReady, dependsOn } = behaviours.get(workloadIdOf(pod)) ?? {};
    const crashes = crashesOn(traits, pod);
    if (crashes && traits.crashAfterMs === undefined) return this.#fail(pod, traits, relapses);
    if (dependsOn !== undefined && !this.#isUp(dependsOn)) return this.#lackDependency(pod, traits);
    if (!this.#report(pod, { phase: "Running", ready: !neverReady, trouble: undefined })) return;
    if (dependsOn !== undefined)
      remembered(this.#dependents, dependsOn, () => new Map<string, Pod>()).set(pod.uid, pod);
    if (crashes) clock.linger(traits.crashAfterMs ?? 0, () => this.#fail(pod, traits, relapses));
    // A readiness probe that fails does not keep a pod from finishing its work.
    if (!crashes || (traits.failsBy === "probe" && relapses === 0)) this.#work(pod);
  }

  #fail(pod: Pod, traits: ImageTraits, relapses: number): void {
    const { failsBy, recoverAfterMs } = traits;
    if (failsBy === "exit") return void this.#report(pod, { phase: "Failed", ready: false, trouble: "Error" });
    if (failsBy === undefined && recoverAfterMs === undefined) return this.#crash(pod, 1);
    const restart = failsBy === undefined && { restarts: relapses + 1, trouble: "CrashLoopBackOff" };
    const reported = this.#report(pod, { phase: "Running", ready: false, ...restart });
    if (!reported || recoverAfterMs === undefined || relapses >= MAX_RELAPSES) return;
    this.#stage.clock.linger(recoverAfterMs, () => this.#run(pod, traits, relapses + 1));
  }

  #isUp(workloadId: string): boolean {
    return (this.#stage.store.index.replicas.get(workloadId)?.healthy ?? 0) > 0;
  }

  #noticeDependency(workloadId: string): void {
    const dependents = this.#dependents.get(workloadId);
    if (!dependents || this.#isUp(workloadId)) return;
    this.#dependents.delete(workloadId);
    for (const pod of dependents.values()) {
      this.#stage.clock.schedule(1000, () => this.#lackDependency(pod, this.traits.get(pod.nodeName ?? "") ?? {}));
    }
  }

  #lackDependency(pod: Pod, traits: ImageTraits): void {
    const restarts = (this.#stage.store.pods.get(pod.uid)?.restarts ?? 0) + 1;
    const reported = this.#report(pod, { phase: "Running", ready: false, restarts, trouble: "CrashLoopBackOff" });
    if (!reported || restarts >= MAX_RELAPSES) return;
    this.#stage.clock.schedule(Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** (restarts - 1)), () =>
      this.#run(pod, traits),
    );
  }

  #work(pod: Pod): void {
    const { clock, behaviours } = this.#stage;
    const runMs = behaviours.get(workloadIdOf(pod))?.runMs ?? Infinity;
    if (runMs < Infinity) clock.linger(runMs, () => this.#report(pod, { phase: "Succeeded", ready: false }));
  }

  #crash(pod: Pod, restarts: number): void {
    const reported = this.#report(pod, { phase: "Running", ready: false, restarts, trouble: "CrashLoopBackOff" });
    if (!reported || restarts >= MAX_RESTARTS) return;
    this.#stage.clock.linger(FIRST_BACKOFF_MS * 2 ** (restarts - 1), () => this.#crash(pod, restarts + 1));
  }

  #stop(pod: Pod): void {
    const { clock, store, timing, behaviours } = this.#stage;
    const stopMs = behaviours.get(workloadIdOf(pod))?.stopMs ?? timing.podStopMs;
    clock.schedule(pod.phase === "Running" ? stopMs : timing.reactMs, () => {
      if (!this.isSilent(pod.nodeName ?? "")) store.releasePod(pod.uid);
    });
  }
}
