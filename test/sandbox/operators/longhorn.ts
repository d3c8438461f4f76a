/**
 * Longhorn, with the default drain policy `block-if-contains-last-replica`, and one attached volume of three replicas.
 * It ignores taints and evictions, and acts on cordons alone. It follows these files of
 * https://github.com/longhorn/longhorn-manager/tree/5ddaa369fa7e:
 * - controller/instance_manager_controller.go: the pods, and when their budgets are deleted;
 * - datastore/longhorn.go (ListVolumePDBProtectedHealthyReplicasRO): which replicas count;
 * - controller/volume_controller.go and scheduler/replica_scheduler.go: when and where replicas are rebuilt;
 * - controller/backing_image_manager_controller.go: the pod that is put back on a cordoned node.
 */
import type { Cache } from "../cluster/cache.ts";
import type { Manifest, Pod, Resource } from "../cluster/kinds.ts";
import { DISPOSABLE_PATHS, SERVES_ITS_NODE } from "../referee/annotations.ts";
import { barePod, budget, daemonSet, type HostPath, type PodOptions, statefulSet } from "../workloads.ts";
import { customOwner, nodeOf, Operator, ownedBy, type Owner, type StopCause, type World } from "./operator.ts";

const VOLUME = "pvc-longhorn";
const REPLICAS = 3;
/** The real `replica-replenishment-wait-interval` is 600 s. */
const REPLENISHMENT_WAIT_MS = 2000;
const REBUILD_MS = 500;
const PRIORITY_CLASS = "longhorn-critical";
const COMPONENT = "longhorn.io/component";

const INSTANCE_MANAGER_PATHS: readonly HostPath[] = [
  { path: "/" },
  { path: "/var/lib/longhorn/engine-binaries" },
  { path: "/var/lib/longhorn/metadata", type: "DirectoryOrCreate" },
  { path: "/var/lib/longhorn/unix-domain-socket" },
  { path: "/var/lib/longhorn/logs", type: "DirectoryOrCreate" },
];

type Replica = { state: "healthy" | "failed" } | { state: "rebuilding"; doneAt: number };

export interface LonghornOptions {
  /** The volume has a backing image, so each disk with a replica has a backing image manager. */
  readonly backingImage?: boolean;
}

const managerOf = (node: string): string => `instance-manager-${node}`;

export class Longhorn extends Operator {
  readonly #options: LonghornOptions;
  /** By node, as two replicas never share one. */
  readonly #replicas = new Map<string, Replica>();
  readonly #owners = new Map<string, Owner>();
  #attachments: Cache<Resource<"VolumeAttachment">> | undefined;
  #degradedAt: number | undefined;

  constructor(world: World, options: LonghornOptions = {}) {
    super(world, "longhorn-system");
    this.#options = options;
  }

  /** The nodes that hold a healthy replica. */
  healthyReplicas(): string[] {
    return [...this.#replicas].filter(([, { state }]) => state === "healthy").map(([node]) => node);
  }

  protected async install(): Promise<void> {
    const { namespace } = this;
    this.#attachments = await this.api.watch("VolumeAttachment");
    await this.deploy([{ kind: "PriorityClass", metadata: { name: PRIORITY_CLASS }, value: 1_000_000_000 }]);
    const spec = { tolerations: [], priorityClassName: PRIORITY_CLASS };
    await this.deploy([
      daemonSet("longhorn-manager", { namespace, spec, hostPaths: [{ path: "/var/lib/longhorn/" }] }),
      daemonSet("longhorn-csi-plugin", { namespace, spec, hostPaths: [{ path: "/var/lib/kubelet/pods" }] }),
      volumeAndItsUser(),
    ]);
  }

  protected async reconcile(): Promise<void> {
    for (const node of this.#nodes()) {
      if (!this.isCordoned(node)) await this.ensure(this.#instanceManager(node));
      if (this.#options.backingImage && this.#replicas.has(node)) await this.ensure(this.#backingImageManager(node));
      await this.#syncBudget(node);
    }
    this.#replenish();
  }

  protected isSettled(): boolean {
    const isGuarded = (node: string): boolean => this.isCordoned(node) || this.budget(managerOf(node)) !== undefined;
    const hasImage = (node: string): boolean =>
      !this.#options.backingImage || this.isUp(this.pod(`backing-image-manager-${node}`));
    const healthy = this.healthyReplicas();
    return healthy.length === REPLICAS && healthy.every(hasImage) && this.#nodes().every(isGuarded);
  }

  protected podStopped(pod: Pod, cause: StopCause): void {
    if (pod.metadata.labels?.[COMPONENT] !== "instance-manager") return;
    const node = nodeOf(pod);
    if (this.#isAttachedTo(node)) this.harm.push(`${pod.metadata.name} ${cause} while it ran the volume's engine.`);
    this.#fail(node, `${pod.metadata.name} ${cause}`);
  }

  protected override diskLost(node: string): void {
    this.#fail(node, `the disk of ${node} was lost`);
  }

  #fail(node: string, reason: string): void {
    const replica = this.#replicas.get(node);
    if (!replica) return;
    this.#replicas.set(node, { state: "failed" });
    this.#degradedAt ??= Date.now();
    if (replica.state === "healthy" && this.healthyReplicas().length === 0) {
      this.harm.push(`The volume lost its last healthy replica, as ${reason}.`);
    }
  }

  /** The budget is never opened. It is deleted, and only on a cordoned node. */
  async #syncBudget(node: string): Promise<void> {
    if (!this.#runsManager(node)) return;
    const name = managerOf(node);
    if (!this.isCordoned(node)) {
      const selector = { matchLabels: { [COMPONENT]: "instance-manager", "longhorn.io/node": node } };
      await this.ensure(budget(name, { namespace: this.namespace, minAvailable: 1, selector }));
    } else if (!this.#isAttachedTo(node) && (!this.#replicas.has(node) || this.#hasProtectedReplica())) {
      await this.remove("PodDisruptionBudget", name);
    }
  }

  #hasProtectedReplica(): boolean {
    return this.healthyReplicas().some((node) => this.#isSchedulable(node) && this.budget(managerOf(node)));
  }

  /** Rebuilds one replica at a time: a failed one in its place at once, or a new one after the wait. */
  #replenish(): void {
    const candidates = this.#nodes().filter((node) => this.#isSchedulable(node));
    if (this.#replicas.size === 0) {
      if (candidates.length < REPLICAS) return;
      for (const node of candidates.slice(0, REPLICAS)) this.#replicas.set(node, { state: "healthy" });
    }
    for (const [node, replica] of this.#replicas) {
      if (replica.state !== "rebuilding") continue;
      if (Date.now() >= replica.doneAt && this.#canRebuild()) this.#replicas.set(node, { state: "healthy" });
      return;
    }
    if (this.healthyReplicas().length >= REPLICAS) this.#degradedAt = undefined;
    if (this.#degradedAt === undefined || !this.#canRebuild()) return;
    const hasWaited = Date.now() >= this.#degradedAt + REPLENISHMENT_WAIT_MS;
    const node =
      candidates.find((name) => this.#replicas.get(name)?.state === "failed") ??
      candidates.find((name) => hasWaited && !this.#replicas.has(name));
    if (node !== undefined) this.#replicas.set(node, { state: "rebuilding", doneAt: Date.now() + REBUILD_MS });
  }

  #canRebuild(): boolean {
    return this.healthyReplicas().length > 0 && this.#nodes().some((node) => this.#isAttachedTo(node));
  }

  /** Longhorn knows a node through its manager pod, which tolerates no taint. */
  #nodes(): string[] {
    return this.pods("app", "longhorn-manager")
      .filter((pod) => this.isUp(pod))
      .map(nodeOf);
  }

  #runsManager(node: string): boolean {
    return this.isUp(this.pod(managerOf(node)));
  }

  #isSchedulable(node: string): boolean {
    return !this.isCordoned(node) && this.#runsManager(node);
  }

  #isAttachedTo(node: string): boolean {
    const attachments = this.#attachments?.list() ?? [];
    return attachments.some(({ spec }) => spec.source.persistentVolumeName === VOLUME && spec.nodeName === node);
  }

  #instanceManager(node: string): Manifest[] {
    const labels = { [COMPONENT]: "instance-manager", "longhorn.io/node": node };
    return this.#boundPod("InstanceManager", managerOf(node), node, { labels, hostPaths: INSTANCE_MANAGER_PATHS });
  }

  #backingImageManager(node: string): Manifest[] {
    const labels = { [COMPONENT]: "backing-image-manager", "longhorn.io/node": node };
    const hostPaths = [{ path: "/var/lib/longhorn/" }];
    return this.#boundPod("BackingImageManager", `backing-image-manager-${node}`, node, { labels, hostPaths });
  }

  /** The referee is told to leave the pod's directories to this stand-in, which knows where the replicas are. */
  #boundPod(kind: string, name: string, nodeName: string, options: PodOptions): Manifest[] {
    const owner = this.#owners.get(name) ?? customOwner("longhorn.io/v1beta2", kind, name);
    this.#owners.set(name, owner);
    const paths = (options.hostPaths ?? []).map(({ path }) => path).join();
    const pod = barePod(name, {
      ...options,
      namespace: this.namespace,
      annotations: { [SERVES_ITS_NODE]: "true", [DISPOSABLE_PATHS]: paths },
      spec: { nodeName, restartPolicy: "Never", priorityClassName: PRIORITY_CLASS },
    });
    return ownedBy(owner, pod);
  }
}

/** A Longhorn volume has no node affinity. */
function volumeAndItsUser(): Manifest[] {
  const claim = { namespace: "default", name: "files" };
  const shared = { accessModes: ["ReadWriteOnce"], storageClassName: "longhorn" };
  const csi = { driver: "driver.longhorn.io", volumeHandle: VOLUME };
  return [
    {
      kind: "PersistentVolume",
      metadata: { name: VOLUME },
      spec: { ...shared, capacity: { storage: "1Gi" }, csi, claimRef: claim },
    },
    {
      kind: "PersistentVolumeClaim",
      metadata: claim,
      spec: { ...shared, volumeName: VOLUME, resources: { requests: { storage: "1Gi" } } },
    },
    ...statefulSet("files", { claims: [claim.name] }),
  ];
}
