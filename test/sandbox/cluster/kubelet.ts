import type { Server } from "../servers.ts";
import { type Api, ignoring } from "./api.ts";
import type { Cache } from "./cache.ts";
import { isDaemon, isFinished, isReady, type Node, type Pod } from "./kinds.ts";
import { csiNodeManifest, nodeManifest, nodeNameOf, nodeStatus, readyCondition } from "./node-status.ts";
import { type PodState, podStatus } from "./pod-status.ts";
import type { Tasks } from "./tasks.ts";
import type { ClusterTiming } from "./timing.ts";
import { volumeNamesOf } from "./volumes.ts";

/** What all kubelets share. */
export interface KubeletEnvironment {
  readonly api: Api;
  readonly version: string;
  readonly tasks: Tasks;
  readonly timing: ClusterTiming;
  readonly nodes: Cache<Node>;
  readonly pods: Cache<Pod>;
  isHeld(pod: Pod): boolean;
  nextPodIp(): string;
}

interface Run {
  pod: Pod;
  readonly ip: string;
  restarts: number;
  volumes: string[];
  /** What the pod waits for, where that is not a timer. */
  awaits?: "volumes" | "release";
  stopping: boolean;
}

function annotatedMs(pod: Pod, name: string): number | undefined {
  const value = pod.metadata.annotations?.[`sandbox/${name}`];
  return value === undefined ? undefined : Number(value);
}

/** One simulated kubelet, from the moment it reaches the API server until it becomes unreachable. */
export class Kubelet {
  readonly server: Server;
  readonly name: string;
  readonly #world: KubeletEnvironment;
  readonly #runs = new Map<string, Run>();
  #node: Node | undefined;
  #silent = false;

  constructor(server: Server, world: KubeletEnvironment) {
    this.server = server;
    this.name = nodeNameOf(server);
    this.#world = world;
  }

  register(): void {
    const { api, tasks, timing, version, pods } = this.#world;
    tasks.schedule(this.server.id, 0, async () => {
      const late = timing.extendedResourcesMs > 0 && this.server.flavor.resources !== undefined;
      const status = nodeStatus(this.server, version, !late);
      const node =
        (await api.create(nodeManifest(this.server, status)).catch(ignoring(409))) ?? (await this.#takeOver(status));
      if (!node) return;
      this.#node = node;
      await api.create(csiNodeManifest(this.server, node.metadata.uid)).catch(ignoring(409));
      if (this.#silent) return;
      for (const pod of pods.list()) if (pod.spec?.nodeName === this.name) this.observe(pod, false);
      if (!late) return;
      const { resources } = this.server.flavor;
      tasks.schedule(this.server.id, timing.extendedResourcesMs, () =>
        api.patchStatus("Node", node, { capacity: resources, allocatable: resources }),
      );
    });
  }

  /** Stops all work, and does what the node controller does when heartbeats stop, without its 50 s grace period. */
  becomeUnreachable(): void {
    if (this.#silent) return;
    this.#silent = true;
    const { tasks, timing } = this.#world;
    for (const uid of this.#runs.keys()) tasks.cancel(uid);
    tasks.cancel(`${this.server.id}/volumes`);
    tasks.schedule(this.server.id, timing.nodeLostMs, () => this.#markLost());
  }

  observe(pod: Pod, gone: boolean): void {
    if (this.#silent || !this.#node) return;
    const { uid } = pod.metadata;
    const known = this.#runs.get(uid);
    if (gone) {
      this.#runs.delete(uid);
      this.#world.tasks.cancel(uid);
      if (known) this.#unmount(known);
      return;
    }
    const run = known ?? { pod, ip: this.#world.nextPodIp(), restarts: 0, volumes: [], stopping: false };
    run.pod = pod;
    this.#runs.set(uid, run);
    if (pod.metadata.deletionTimestamp) this.#stop(run);
    else if (isFinished(pod)) this.#unmount(run);
    else if (known) this.#resume(run);
    else if (this.server.behaviour.node !== "not-ready") this.#mount(run);
  }

  /** Looks again at the pods that wait for a volume or a hold. */
  wake(): void {
    for (const run of this.#runs.values()) this.#resume(run);
  }

  /** Like a real kubelet that finds a Node of its name, keeps that object: its UID, providerID, cordon and taints. */
  async #takeOver(status: object): Promise<Node | undefined> {
    const node = await this.#world.api.get("Node", { name: this.name });
    if (!node) {
      this.register();
      return undefined;
    }
    // After a quick restart the pods still show as Ready, although the restart has killed them.
    await this.#markPodsUnready();
    await this.#world.api.patchStatus("Node", node, status);
    return node;
  }

  /** Another server may take the Node over between the read and the write. */
  async #markLost(): Promise<void> {
    const { api } = this.#world;
    const node = await api.get("Node", { name: this.name });
    if (node?.status?.nodeInfo?.systemUUID !== this.server.id) return;
    const conditions = [readyCondition("Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status.")];
    const marking = api.patchStatus("Node", node, { conditions }, { ifUnchanged: true });
    if (await marking.then(() => true, ignoring(409))) await this.#markPodsUnready();
    else await this.#markLost();
  }

  async #markPodsUnready(): Promise<void> {
    const { api } = this.#world;
    const conditions = [{ type: "Ready", status: "False", lastTransitionTime: new Date().toISOString() }];
    const pods = await api.list("Pod", { fieldSelector: `spec.nodeName=${this.name}` });
    await Promise.all(
      pods.filter(isReady).map((pod) => api.patchStatus("Pod", pod, { conditions }).catch(ignoring(404, 409, 422))),
    );
  }

  #mount(run: Run): void {
    this.#next(run, 0, async () => {
      run.volumes = await volumeNamesOf(this.#world.api, run.pod);
      if (run.volumes.length > 0) this.#reportVolumes();
      run.awaits = "volumes";
      this.#resume(run);
    });
  }

  #resume(run: Run): void {
    if (run.awaits === "volumes" && this.#areAttached(run.volumes)) this.#start(run);
    else if (run.awaits === "release") this.#turnReady(run, 0);
  }

  #areAttached(volumes: readonly string[]): boolean {
    const attached = this.#world.nodes.get({ name: this.name })?.status?.volumesAttached ?? [];
    return volumes.every((volume) => attached.some(({ name }) => name === volume));
  }

  #start(run: Run): void {
    const startMs = annotatedMs(run.pod, "start-ms") ?? this.#world.timing.podStartMs;
    const readyAt = Date.now() + startMs;
    const crashes = this.server.behaviour.crashes === (isDaemon(run.pod) ? "daemonsets" : "workloads");
    this.#next(run, 0, async () => {
      await this.#report(run, "starting");
      if (crashes) this.#crash(run, readyAt - Date.now());
      else this.#turnReady(run, readyAt - Date.now());
    });
  }

  #turnReady(run: Run, delayMs: number): void {
    this.#next(run, delayMs, async () => {
      if (run.pod.metadata.annotations?.["sandbox/never-ready"] === "true" || this.#world.isHeld(run.pod)) {
        run.awaits = "release";
        return;
      }
      await this.#report(run, "ready");
      const runMs = annotatedMs(run.pod, "run-ms");
      if (runMs === undefined) return;
      this.#next(run, runMs, async () => {
        await this.#report(run, "succeeded");
        this.#unmount(run);
      });
    });
  }

  #crash(run: Run, delayMs: number): void {
    this.#next(run, delayMs, async () => {
      if (run.pod.spec?.restartPolicy === "Never") {
        await this.#report(run, "failed");
        this.#unmount(run);
        return;
      }
      run.restarts += 1;
      await this.#report(run, "crashing");
      this.#crash(run, this.#world.timing.crashBackoffMs * Math.min(2 ** (run.restarts - 1), 10));
    });
  }

  #stop(run: Run): void {
    if (run.stopping) return;
    run.stopping = true;
    const { api, tasks, timing } = this.#world;
    const { metadata } = run.pod;
    const graceMs = (metadata.deletionGracePeriodSeconds ?? 0) * 1000;
    tasks.schedule(metadata.uid, Math.min(annotatedMs(run.pod, "stop-ms") ?? timing.podStopMs, graceMs), async () => {
      // A deleted pod's final phase can be seen only if a finalizer keeps the pod.
      if (run.pod.metadata.finalizers?.length && !isFinished(run.pod)) await this.#report(run, "killed");
      await api.delete("Pod", metadata, { gracePeriodSeconds: 0, preconditions: { uid: metadata.uid } });
      this.#unmount(run);
    });
  }

  #unmount(run: Run): void {
    if (run.volumes.length === 0) return;
    run.volumes = [];
    this.#reportVolumes();
  }

  #reportVolumes(): void {
    if (this.#silent) return;
    this.#world.tasks.schedule(`${this.server.id}/volumes`, 0, async () => {
      const volumesInUse = [...new Set(this.#runs.values().flatMap((run) => run.volumes))];
      if (this.#node) await this.#world.api.patchStatus("Node", this.#node, { volumesInUse });
    });
  }

  #report(run: Run, state: PodState): Promise<void> {
    return this.#world.api.patchStatus("Pod", run.pod, podStatus(run.pod, state, run));
  }

  #next(run: Run, delayMs: number, step: () => Promise<void>): void {
    const { uid } = run.pod.metadata;
    if (this.#silent || run.stopping || !this.#runs.has(uid)) return;
    run.awaits = undefined;
    this.#world.tasks.schedule(uid, Math.max(delayMs, 0), step);
  }
}
