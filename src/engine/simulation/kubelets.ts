import { getOrCompute } from "../../lib/memo.ts";
import type { Pod } from "../model/cluster.ts";
import { isFinished, isLive, isTerminating, workloadIdOf } from "../model/pods.ts";
import type { ImageBehaviour } from "./settings.ts";
import type { SimulationEnv } from "./store.ts";
import { AttachDetachController } from "./attach-detach.ts";

const FIRST_BACKOFF_MS = 10_000;
const LONGEST_BACKOFF_MS = 300_000;
/** A real crash loop never ends. This one stops after some restarts, so that the clock can run out of timers. */
const MAX_RESTARTS = 6;
const MAX_REPEATED_FAILURES = 20;

function crashesOn({ crashes }: ImageBehaviour, pod: Pod): boolean {
  if (crashes === true) return pod.owner?.kind !== "DaemonSet";
  const id = workloadIdOf(pod);
  return crashes?.some((name) => id === name || id.endsWith(`/${name}`)) ?? false;
}

/** Starts and stops the pods of every node whose kubelet is reachable. */
export class Kubelets {
  /** By node name, the behaviour of the image that the node runs. */
  readonly traits = new Map<string, ImageBehaviour>();
  readonly #env: SimulationEnv;
  readonly #volumes: AttachDetachController;
  readonly #unreachable = new Set<string>();
  /** By workload id: the pods that crash once it has no healthy pod. */
  readonly #dependents = new Map<string, Map<string, Pod>>();

  constructor(env: SimulationEnv) {
    this.#env = env;
    this.#volumes = new AttachDetachController(env, (nodeName) => this.isUnreachable(nodeName));
    env.store.onPod.push((pod, previous, removed) => {
      if (this.#dependents.size > 0) this.#onDependencyChange(workloadIdOf(pod));
      if (removed || pod.nodeName === undefined) return;
      if (isTerminating(pod)) {
        if (!previous || !isTerminating(previous) || previous.finalizers !== pod.finalizers) this.#stop(pod);
      } else if (previous?.nodeName === undefined) {
        if (pod.phase === "Pending") this.#start(pod, pod.nodeName);
        else this.#scheduleCompletion(pod);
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
      else if (pod.ready) this.#scheduleCompletion(pod);
      else if (!isFinished(pod)) this.#start(pod, nodeName);
    }
  }

  /** Updates a pod's status and returns true, unless the pod has gone or its kubelet is unreachable. */
  #updateStatus({ uid, nodeName = "" }: Pod, status: Partial<Pod>): boolean {
    const { store } = this.#env;
    const pod = store.pods.get(uid);
    if (!pod || !isLive(pod) || this.isUnreachable(nodeName)) return false;
    store.updatePod(uid, status);
    return true;
  }

  #start(pod: Pod, nodeName: string): void {
    const { clock, timing, behaviours } = this.#env;
    const traits = this.traits.get(nodeName) ?? {};
    const extraMs = pod.owner?.kind === "DaemonSet" ? (traits.daemonDelayMs ?? 0) : 0;
    const startMs = behaviours.get(workloadIdOf(pod))?.startMs ?? timing.podStartMs;
    this.#volumes.mount(pod, nodeName, () => {
      if (extraMs === Infinity) clock.schedule(startMs, () => this.#crash(pod, 1));
      else clock.schedule(startMs + extraMs, () => this.#run(pod, traits));
    });
  }

  #run(pod: Pod, traits: ImageBehaviour, failures = 0): void {
    const { clock, behaviours } = this.#env;
    const { neverReady, dependsOn } = behaviours.get(workloadIdOf(pod)) ?? {};
    const crashes = crashesOn(traits, pod);
    if (crashes && traits.crashAfterMs === undefined) return this.#fail(pod, traits, failures);
    if (dependsOn !== undefined && !this.#isUp(dependsOn)) return this.#crashForDependency(pod, traits);
    if (!this.#updateStatus(pod, { phase: "Running", ready: !neverReady, notRunningReason: undefined })) return;
    if (dependsOn !== undefined)
      getOrCompute(this.#dependents, dependsOn, () => new Map<string, Pod>()).set(pod.uid, pod);
    if (crashes) clock.scheduleWithFullDelay(traits.crashAfterMs ?? 0, () => this.#fail(pod, traits, failures));
    // A readiness probe that fails does not keep a pod from finishing its work.
    if (!crashes || (traits.failsBy === "probe" && failures === 0)) this.#scheduleCompletion(pod);
  }

  #fail(pod: Pod, traits: ImageBehaviour, failures: number): void {
    const { failsBy, recoverAfterMs } = traits;
    if (failsBy === "exit")
      return void this.#updateStatus(pod, { phase: "Failed", ready: false, notRunningReason: "Error" });
    if (failsBy === undefined && recoverAfterMs === undefined) return this.#crash(pod, 1);
    const restart = failsBy === undefined && { restarts: failures + 1, notRunningReason: "CrashLoopBackOff" };
    const reported = this.#updateStatus(pod, { phase: "Running", ready: false, ...restart });
    if (!reported || recoverAfterMs === undefined || failures >= MAX_REPEATED_FAILURES) return;
    this.#env.clock.scheduleWithFullDelay(recoverAfterMs, () => this.#run(pod, traits, failures + 1));
  }

  #isUp(workloadId: string): boolean {
    return (this.#env.store.index.replicas.get(workloadId)?.healthy ?? 0) > 0;
  }

  #onDependencyChange(workloadId: string): void {
    const dependents = this.#dependents.get(workloadId);
    if (!dependents || this.#isUp(workloadId)) return;
    this.#dependents.delete(workloadId);
    for (const pod of dependents.values()) {
      this.#env.clock.schedule(1000, () => this.#crashForDependency(pod, this.traits.get(pod.nodeName ?? "") ?? {}));
    }
  }

  #crashForDependency(pod: Pod, traits: ImageBehaviour): void {
    const restarts = (this.#env.store.pods.get(pod.uid)?.restarts ?? 0) + 1;
    const reported = this.#updateStatus(pod, {
      phase: "Running",
      ready: false,
      restarts,
      notRunningReason: "CrashLoopBackOff",
    });
    if (!reported || restarts >= MAX_REPEATED_FAILURES) return;
    this.#env.clock.schedule(Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** (restarts - 1)), () =>
      this.#run(pod, traits),
    );
  }

  #scheduleCompletion(pod: Pod): void {
    const { clock, behaviours } = this.#env;
    const runMs = behaviours.get(workloadIdOf(pod))?.runMs ?? Infinity;
    if (runMs < Infinity)
      clock.scheduleWithFullDelay(runMs, () => this.#updateStatus(pod, { phase: "Succeeded", ready: false }));
  }

  #crash(pod: Pod, restarts: number): void {
    const reported = this.#updateStatus(pod, {
      phase: "Running",
      ready: false,
      restarts,
      notRunningReason: "CrashLoopBackOff",
    });
    if (!reported || restarts >= MAX_RESTARTS) return;
    this.#env.clock.scheduleWithFullDelay(FIRST_BACKOFF_MS * 2 ** (restarts - 1), () => this.#crash(pod, restarts + 1));
  }

  #stop(pod: Pod): void {
    const { clock, store, timing, behaviours } = this.#env;
    const stopMs = behaviours.get(workloadIdOf(pod))?.stopMs ?? timing.podStopMs;
    clock.schedule(pod.phase === "Running" ? stopMs : timing.reactMs, () => {
      if (!this.isUnreachable(pod.nodeName ?? "")) store.forceDeletePod(pod.uid);
    });
  }
}
