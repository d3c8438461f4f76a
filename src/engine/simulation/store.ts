import { ClusterIndex, type ClusterView } from "../model/index/cluster-index.ts";
import { Multimap } from "../../lib/multimap.ts";
import type {
  VolumeAttachment,
  DisruptionBudget,
  ClusterChange,
  LoadBalancer,
  Node,
  CsiNode,
  Pod,
  Volume,
  Workload,
} from "../model/cluster.ts";
import { isFinished, isTerminating } from "../model/pods.ts";
import type { VirtualClock } from "./virtual-clock.ts";
import type { WorkloadBehaviour, SimulationTiming } from "./settings.ts";

/** If `removed` is true, `object` is its last state. A listener must schedule its writes, and make none directly. */
type Listener<Item> = (object: Item, previous: Item | undefined, removed: boolean) => void;

/** Every part of the model shares this environment. */
export interface SimulationEnv {
  readonly clock: VirtualClock;
  readonly store: Store;
  readonly timing: SimulationTiming;
  /** By workload id. */
  readonly behaviours: Map<string, WorkloadBehaviour>;
}

const GRACE_PERIOD_MS = 30_000;

function setOrDelete<Item>(map: Map<string, Item>, key: string, item: Item, removed: boolean): Item | undefined {
  const previous = map.get(key);
  if (removed) map.delete(key);
  else map.set(key, item);
  return previous;
}

/** The API server's storage. */
export class Store {
  readonly nodes = new Map<string, Node>();
  /** By UID, finished ones included. */
  readonly pods = new Map<string, Pod>();
  readonly workloads = new Map<string, Workload>();
  readonly budgets = new Map<string, DisruptionBudget>();
  readonly volumes = new Map<string, Volume>();
  readonly attachments = new Map<string, VolumeAttachment>();
  readonly csiNodes = new Map<string, CsiNode>();
  readonly loadBalancers = new Map<string, LoadBalancer>();
  readonly onChange = new Set<(change: ClusterChange) => void>();
  readonly onNode: Listener<Node>[] = [];
  readonly onPod: Listener<Pod>[] = [];
  readonly onWorkload: Listener<Workload>[] = [];
  readonly onBudget: Listener<DisruptionBudget>[] = [];
  readonly #index = new ClusterIndex();
  readonly #uidsByNode = new Multimap<string>();
  readonly #clock: VirtualClock;
  readonly #serialPrefix: string;
  #webhooks: ClusterChange = { kind: "webhooks", backends: [] };
  #version = 0;
  #serial = 0;

  constructor(clock: VirtualClock, serialPrefix = "") {
    this.#clock = clock;
    this.#serialPrefix = serialPrefix;
  }

  get index(): ClusterView {
    return this.#index;
  }

  /** Returns a unique suffix for a name or a UID. */
  serial(): string {
    return this.#serialPrefix + (++this.#serial).toString(36).padStart(5, "0");
  }

  podsOn(nodeName: string): Pod[] {
    return [...this.#uidsByNode.get(nodeName)].flatMap((uid) => this.pods.get(uid) ?? []);
  }

  *allObjects(): Iterable<ClusterChange> {
    for (const object of this.nodes.values()) yield { kind: "node", object };
    for (const object of this.workloads.values()) yield { kind: "workload", object };
    for (const object of this.budgets.values()) yield { kind: "budget", object };
    for (const object of this.volumes.values()) yield { kind: "volume", object };
    for (const object of this.attachments.values()) yield { kind: "attachment", object };
    for (const object of this.csiNodes.values()) yield { kind: "csiNodes", object };
    for (const object of this.loadBalancers.values()) yield { kind: "loadBalancer", object };
    for (const object of this.pods.values()) yield { kind: "pod", object };
    yield this.#webhooks;
  }

  /** Stores a change and tells the listeners. Nodes and budgets get a new resourceVersion. */
  apply(given: ClusterChange): void {
    const change = this.#versioned(given);
    this.#index.apply(change);
    this.#persist(change);
    for (const listener of this.onChange) listener(change);
  }

  updateNode(name: string, changes: Partial<Node>): void {
    const node = this.nodes.get(name);
    if (!node) return;
    const flips = changes.ready !== undefined && changes.ready !== node.ready;
    const readyChangedAt = flips ? this.#clock.now() : node.readyChangedAt;
    this.apply({ kind: "node", object: { ...node, readyChangedAt, ...changes } });
  }

  updatePod(uid: string, changes: Partial<Pod>): void {
    const pod = this.pods.get(uid);
    if (!pod) return;
    const flips = changes.ready !== undefined && changes.ready !== pod.ready;
    const readyChangedAt = flips ? this.#clock.now() : pod.readyChangedAt;
    this.apply({ kind: "pod", object: { ...pod, readyChangedAt, ...changes } });
  }

  bindPod(uid: string, nodeName: string): void {
    const pod = this.pods.get(uid);
    if (!pod || pod.nodeName !== undefined || isTerminating(pod)) return;
    this.updatePod(uid, { nodeName, unschedulable: false, notRunningReason: undefined });
  }

  /** Deletes a pod gracefully. A pod with no containers to stop goes at once. */
  deletePod(uid: string): void {
    const pod = this.pods.get(uid);
    if (!pod || isTerminating(pod)) return;
    this.updatePod(uid, { deletionDeadline: this.#clock.now() + GRACE_PERIOD_MS });
    if (pod.nodeName === undefined || isFinished(pod)) this.forceDeletePod(uid);
  }

  /** Deletes a pod with no grace period. Only a finalizer keeps it. */
  forceDeletePod(uid: string): void {
    const pod = this.pods.get(uid);
    if (pod?.finalizers.length === 0) this.apply({ kind: "pod", object: pod, removed: true });
  }

  #versioned(change: ClusterChange): ClusterChange {
    if (change.kind !== "node" && change.kind !== "budget") return change;
    return { ...change, object: { ...change.object, resourceVersion: String(++this.#version) } } as ClusterChange;
  }

  #persist(change: ClusterChange): void {
    if (change.kind === "webhooks") {
      this.#webhooks = change;
      return;
    }
    const removed = change.removed ?? false;
    const save = <Item>(map: Map<string, Item>, key: string, item: Item, listeners: Listener<Item>[] = []): void => {
      const previous = setOrDelete(map, key, item, removed);
      for (const listener of listeners) listener(item, previous, removed);
    };
    const { kind, object } = change;
    switch (kind) {
      case "pod":
        if (object.nodeName !== undefined) this.#uidsByNode.toggle(object.nodeName, object.uid, !removed);
        save(this.pods, object.uid, object, this.onPod);
        break;
      case "node":
        save(this.nodes, object.name, object, this.onNode);
        break;
      case "workload":
        save(this.workloads, object.id, object, this.onWorkload);
        break;
      case "budget":
        save(this.budgets, object.id, object, this.onBudget);
        break;
      case "volume":
        save(this.volumes, object.name, object);
        break;
      case "attachment":
        save(this.attachments, object.name, object);
        break;
      case "loadBalancer":
        save(this.loadBalancers, object.name, object);
        break;
      case "csiNodes":
        save(this.csiNodes, object.nodeName, object);
        break;
    }
  }
}
