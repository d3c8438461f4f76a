import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { type Api, ApiError, ignoreOutage, ignoring } from "../cluster/api.ts";
import type { Cache } from "../cluster/cache.ts";
import type { Cluster } from "../cluster/index.ts";
import { isFinished, isServing, type Kind, type Manifest, type Pod, type Resource } from "../cluster/kinds.ts";
import { nodeNameOf } from "../cluster/node-status.ts";
import { STOPPED_BY_OPERATOR } from "../referee/annotations.ts";
import { podFacts } from "../referee/facts.ts";
import { selects } from "../referee/selectors.ts";
import type { Server, Servers } from "../servers.ts";
import { until } from "../until.ts";
import { deploy, type Manifests } from "../workloads.ts";

const RECONCILE_MS = 100;

export interface World {
  readonly cluster: Pick<Cluster, "api" | "nodes" | "pods" | "webhooks">;
  readonly servers: Servers;
}

export type StopCause = "was evicted" | "was deleted" | "was deleted by its operator" | "lost its server";

export interface Owner {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
  readonly controller: boolean;
}

/** A reference to a custom resource. The resource itself exists only in its stand-in's memory. */
export const customOwner = (apiVersion: string, kind: string, name: string): Owner => ({
  apiVersion,
  kind,
  name,
  uid: randomUUID(),
  controller: true,
});

export const ownedBy = (owner: Owner, manifests: readonly Manifest[]): Manifest[] =>
  manifests.map((manifest) => ({ ...manifest, metadata: { ...manifest.metadata, ownerReferences: [owner] } }));

export const nodeOf = (pod: Pod): string => pod.spec?.nodeName ?? "";

/** What the stand-ins share: a reconcile loop, a view of one namespace, and an account of harm. */
export abstract class Operator {
  /** One sentence for each thing that happened and that this operator exists to prevent. */
  readonly harm: string[] = [];
  protected readonly world: World;
  protected readonly api: Api;
  protected readonly namespace: string;
  readonly #stoppedPods = new Set<string>();
  readonly #lostNodes = new Set<string>();
  readonly #writtenKinds = new Set<Kind>();
  readonly #cleanups: (() => void)[] = [];
  #budgets: Cache<Resource<"PodDisruptionBudget">> | undefined;
  #loop: Promise<void> | undefined;
  #running = false;

  constructor(world: World, namespace: string) {
    this.world = world;
    this.api = world.cluster.api;
    this.namespace = namespace;
  }

  /** Resolves once all that the operator runs is healthy, and its budgets know it. */
  async start(): Promise<void> {
    await this.api.apply({ kind: "Namespace", metadata: { name: this.namespace } });
    this.#budgets = await this.api.watch("PodDisruptionBudget");
    await this.install();
    this.#followStops();
    this.#running = true;
    this.#loop = this.#reconcileUntilStopped();
    // A stand-in's own bug is thrown by `settle` and `stop`.
    this.#loop.catch(() => (this.#running = false));
    await this.settle();
  }

  async settle(): Promise<void> {
    await until(`the operator in ${this.namespace} to settle`, async () => {
      if (!this.#running) await this.#loop;
      return this.isSettled() && this.#areBudgetsCounted();
    }).catch((cause: unknown) => {
      throw new Error(`${String(cause)} ${this.#describe()}`, { cause });
    });
  }

  async stop(): Promise<void> {
    this.#running = false;
    for (const cleanup of this.#cleanups.splice(0)) cleanup();
    await this.#loop;
  }

  /** Makes what the operator needs before its first reconciliation. */
  protected abstract install(): Promise<void>;
  protected abstract reconcile(): Promise<void>;
  protected abstract isSettled(): boolean;
  /** Called once for each of the namespace's pods that is stopped before it has finished. */
  protected abstract podStopped(pod: Pod, cause: StopCause): void;
  /** Called when a server is removed or rebuilt. */
  protected diskLost?(node: string): void;

  protected onStop(cleanup: () => void): void {
    this.#cleanups.push(cleanup);
  }

  protected pod(name: string): Pod | undefined {
    return this.world.cluster.pods.get({ namespace: this.namespace, name });
  }

  protected pods(label: string, value: string): Pod[] {
    return this.world.cluster.pods
      .list()
      .filter(({ metadata }) => metadata.namespace === this.namespace && metadata.labels?.[label] === value);
  }

  protected budget(name: string): Resource<"PodDisruptionBudget"> | undefined {
    return this.#budgets?.get({ namespace: this.namespace, name });
  }

  /** Whether the pod is Ready, is not terminating, and is on a server that has power. */
  protected isUp(pod: Pod | undefined): boolean {
    return pod !== undefined && isServing(pod) && !this.#stoppedPods.has(pod.metadata.uid);
  }

  protected isCordoned(node: string): boolean {
    return this.world.cluster.nodes.get({ name: node })?.spec?.unschedulable ?? false;
  }

  protected deploy(manifests: Manifests): Promise<void> {
    return deploy(this.api, manifests);
  }

  /** Creates those of the objects that do not exist. */
  protected async ensure(manifests: readonly Manifest[]): Promise<void> {
    for (const manifest of manifests) {
      if ((await this.api.watch(manifest.kind)).get(manifest.metadata)) continue;
      this.#writtenKinds.add(manifest.kind);
      await this.api.create(manifest).catch(ignoring(409));
    }
  }

  protected async remove(kind: Kind, name: string): Promise<void> {
    const ref = { namespace: this.namespace, name };
    if (!(await this.api.watch(kind)).get(ref)) return;
    this.#writtenKinds.add(kind);
    await this.api.delete(kind, ref);
  }

  protected async patchPod({ metadata }: Pod, change: { labels?: object; annotations?: object }): Promise<void> {
    this.#writtenKinds.add("Pod");
    await this.api.patch("Pod", metadata, { metadata: { uid: metadata.uid, ...change } });
  }

  /** Reports a change in the pod's containers, as its kubelet would. */
  protected async report(pod: Pod, state: "ready" | "unready" | "succeeded"): Promise<void> {
    this.#writtenKinds.add("Pod");
    const status = state === "ready" ? "True" : "False";
    const conditions = [{ type: "Ready", status, lastTransitionTime: new Date().toISOString() }];
    await this.api.patchStatus("Pod", pod, { conditions, ...(state === "succeeded" && { phase: "Succeeded" }) });
  }

  /** Deletes the pod with no eviction, as operators do with their own. */
  protected async deletePod(pod: Pod): Promise<void> {
    await this.patchPod(pod, { annotations: { [STOPPED_BY_OPERATOR]: "true" } });
    await this.api.delete("Pod", pod.metadata, { preconditions: { uid: pod.metadata.uid } });
  }

  #describe(): string {
    const pods = this.world.cluster.pods.list().filter(({ metadata }) => metadata.namespace === this.namespace);
    const budgets = (this.#budgets?.list() ?? []).filter(({ metadata }) => metadata.namespace === this.namespace);
    return [
      ...pods.map((pod) => `Pod ${pod.metadata.name} is ${this.isUp(pod) ? "up" : "down"} on "${nodeOf(pod)}".`),
      ...budgets.map(({ metadata, status }) => `Budget ${metadata.name} counts ${status?.currentHealthy} healthy.`),
    ].join(" ");
  }

  #areBudgetsCounted(): boolean {
    const { namespace } = this;
    const serving = this.world.cluster.pods.list().filter(isServing).map(podFacts);
    return (this.#budgets?.list() ?? [])
      .filter(({ metadata }) => metadata.namespace === namespace)
      .every(({ metadata, spec, status }) => {
        const selected = serving.filter((pod) => selects({ namespace, selector: spec?.selector }, pod));
        return status?.observedGeneration === metadata.generation && status?.currentHealthy === selected.length;
      });
  }

  async #reconcileUntilStopped(): Promise<void> {
    while (this.#running) {
      await this.#reconcileOnce().catch(ignoreOutage);
      await delay(RECONCILE_MS);
    }
  }

  async #reconcileOnce(): Promise<void> {
    await this.reconcile().catch(ignoreRace);
    // Each pass sees the writes of the last.
    for (const kind of this.#writtenKinds) await (await this.api.watch(kind)).catchUp();
    this.#writtenKinds.clear();
  }

  #followStops(): void {
    const { cluster, servers } = this.world;
    const onPod = (pod: Pod, gone: boolean): void => {
      if (gone || pod.metadata.deletionTimestamp) this.#noteStop(pod, causeOfDeletion(pod));
      else if (this.#lostNodes.has(nodeOf(pod))) this.#noteStop(pod, "lost its server");
    };
    const onDiskLost = (server: Server): void => {
      const node = nodeNameOf(server);
      if (server.deleting) this.#lostNodes.add(node);
      for (const pod of cluster.pods.list()) if (nodeOf(pod) === node) this.#noteStop(pod, "lost its server");
      this.diskLost?.(node);
    };
    // Heat gives a failed server's name to its replacement.
    const onRequested = (server: Server): void => void this.#lostNodes.delete(nodeNameOf(server));
    servers.on("requested", onRequested);
    this.onStop(() => servers.off("requested", onRequested));
    this.onStop(cluster.pods.subscribe(onPod));
    for (const event of ["removing", "rebuilding"] as const) {
      servers.on(event, onDiskLost);
      this.onStop(() => servers.off(event, onDiskLost));
    }
  }

  #noteStop(pod: Pod, cause: StopCause): void {
    const { namespace, uid } = pod.metadata;
    if (namespace !== this.namespace || isFinished(pod) || this.#stoppedPods.has(uid)) return;
    this.#stoppedPods.add(uid);
    this.podStopped(pod, cause);
  }
}

function causeOfDeletion({ metadata, status }: Pod): StopCause {
  if (status?.conditions?.some(({ reason }) => reason === "EvictionByEvictionAPI")) return "was evicted";
  return metadata.annotations?.[STOPPED_BY_OPERATOR] ? "was deleted by its operator" : "was deleted";
}

/** An object may go, or be replaced, between a read and a write. The next pass then decides again. */
function ignoreRace(error: unknown): void {
  if (!(error instanceof ApiError)) throw error;
  if (error.code !== 404 && error.code !== 409 && !error.message.includes("metadata.uid")) throw error;
}
