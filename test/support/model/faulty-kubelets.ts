import type { Pod } from "../../../src/engine/model/cluster.ts";
import { workloadIdOf } from "../../../src/engine/model/pods.ts";
import { Kubelets } from "../../../src/engine/simulation/kubelets.ts";
import type { ImageBehaviour, WorkloadBehaviour } from "../../../src/engine/simulation/settings.ts";
import type { SimulationEnv } from "../../../src/engine/simulation/store.ts";
import { getOrCompute } from "../../../src/lib/memo.ts";

export interface FaultyWorkload extends WorkloadBehaviour {
  /** Its pods run, wherever they are, and never get Ready. */
  readonly neverReady?: boolean | undefined;
  /** The id of a workload. Its pods crash while that has no healthy pod, and recover after their back-off. */
  readonly dependsOn?: string | undefined;
}

export interface FaultyImage extends ImageBehaviour {
  /** With either value, a server that is rebuilt with the image never comes back. */
  readonly node?: "neverRegisters" | "neverReady";
  /** On a control plane, the etcd member of a server with the image is added and never starts. */
  readonly breaksEtcd?: boolean;
  /** How much later than usual DaemonSet pods get Ready on the image. `Infinity` means never. */
  readonly daemonDelayMs?: number;
  /** The workloads, by name or id, whose pods crash on the image. `true` means all but DaemonSets. */
  readonly crashes?: true | readonly string[];
  /** The pods are Ready for this long before they crash. */
  readonly crashAfterMs?: number;
  /** The pods get Ready again this long after each crash, and then crash again. */
  readonly recoverAfterMs?: number;
  /** This replaces the crash: "probe" only makes the pod unready, and "exit" ends it as Failed. */
  readonly failsBy?: "probe" | "exit";
}

const FIRST_BACKOFF_MS = 10_000;
const LONGEST_BACKOFF_MS = 300_000;
/** A real crash loop never ends. This one stops after some restarts, so that the clock can run out of timers. */
const MAX_RESTARTS = 6;
const MAX_REPEATED_FAILURES = 20;

function crashesOn({ crashes }: FaultyImage, pod: Pod): boolean {
  if (crashes === true) return pod.owner?.kind !== "DaemonSet";
  const id = workloadIdOf(pod);
  return crashes?.some((name) => id === name || id.endsWith(`/${name}`)) ?? false;
}

/** Runs pods that crash, flap or never get Ready, as their image and their workload prescribe. */
export class FaultyKubelets extends Kubelets {
  readonly #env: SimulationEnv;
  /** By workload id: the pods that crash once it has no healthy pod. */
  readonly #dependents = new Map<string, Map<string, Pod>>();

  constructor(env: SimulationEnv) {
    super(env);
    this.#env = env;
    env.store.onPod.push((pod) => {
      if (this.#dependents.size > 0) this.#onDependencyChange(workloadIdOf(pod));
    });
  }

  protected override startContainers(pod: Pod, startMs: number): void {
    const { clock } = this.#env;
    const image = this.#imageUnder(pod);
    const extraMs = pod.owner?.kind === "DaemonSet" ? (image.daemonDelayMs ?? 0) : 0;
    if (extraMs === Infinity) clock.schedule(startMs, () => this.#crash(pod, 1));
    else clock.schedule(startMs + extraMs, () => this.#run(pod, image));
  }

  #imageUnder({ nodeName = "" }: Pod): FaultyImage {
    return this.traits.get(nodeName) ?? {};
  }

  #run(pod: Pod, image: FaultyImage, failures = 0): void {
    const { clock, behaviours } = this.#env;
    const { neverReady, dependsOn }: FaultyWorkload = behaviours.get(workloadIdOf(pod)) ?? {};
    const crashes = crashesOn(image, pod);
    if (crashes && image.crashAfterMs === undefined) return this.#fail(pod, image, failures);
    if (dependsOn !== undefined && !this.#isUp(dependsOn)) return this.#crashForDependency(pod, image);
    if (!this.updateStatus(pod, { phase: "Running", ready: !neverReady, notRunningReason: undefined })) return;
    if (dependsOn !== undefined)
      getOrCompute(this.#dependents, dependsOn, () => new Map<string, Pod>()).set(pod.uid, pod);
    if (crashes) clock.scheduleWithFullDelay(image.crashAfterMs ?? 0, () => this.#fail(pod, image, failures));
    // A readiness probe that fails does not keep a pod from finishing its work.
    if (!crashes || (image.failsBy === "probe" && failures === 0)) this.scheduleCompletion(pod);
  }

  #fail(pod: Pod, image: FaultyImage, failures: number): void {
    const { failsBy, recoverAfterMs } = image;
    if (failsBy === "exit")
      return void this.updateStatus(pod, { phase: "Failed", ready: false, notRunningReason: "Error" });
    if (failsBy === undefined && recoverAfterMs === undefined) return this.#crash(pod, 1);
    const restart = failsBy === undefined && { restarts: failures + 1, notRunningReason: "CrashLoopBackOff" };
    const reported = this.updateStatus(pod, { phase: "Running", ready: false, ...restart });
    if (!reported || recoverAfterMs === undefined || failures >= MAX_REPEATED_FAILURES) return;
    this.#env.clock.scheduleWithFullDelay(recoverAfterMs, () => this.#run(pod, image, failures + 1));
  }

  #isUp(workloadId: string): boolean {
    return (this.#env.store.index.replicas.get(workloadId)?.healthy ?? 0) > 0;
  }

  #onDependencyChange(workloadId: string): void {
    const dependents = this.#dependents.get(workloadId);
    if (!dependents || this.#isUp(workloadId)) return;
    this.#dependents.delete(workloadId);
    for (const pod of dependents.values()) {
      this.#env.clock.schedule(1000, () => this.#crashForDependency(pod, this.#imageUnder(pod)));
    }
  }

  #crashForDependency(pod: Pod, image: FaultyImage): void {
    const restarts = (this.#env.store.pods.get(pod.uid)?.restarts ?? 0) + 1;
    const reported = this.updateStatus(pod, {
      phase: "Running",
      ready: false,
      restarts,
      notRunningReason: "CrashLoopBackOff",
    });
    if (!reported || restarts >= MAX_REPEATED_FAILURES) return;
    this.#env.clock.schedule(Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** (restarts - 1)), () =>
      this.#run(pod, image),
    );
  }

  #crash(pod: Pod, restarts: number): void {
    const reported = this.updateStatus(pod, {
      phase: "Running",
      ready: false,
      restarts,
      notRunningReason: "CrashLoopBackOff",
    });
    if (!reported || restarts >= MAX_RESTARTS) return;
    this.#env.clock.scheduleWithFullDelay(FIRST_BACKOFF_MS * 2 ** (restarts - 1), () => this.#crash(pod, restarts + 1));
  }
}
