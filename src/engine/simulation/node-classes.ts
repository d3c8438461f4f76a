import type { Node, Pod } from "../model/cluster.ts";
import { isLive, workloadIdOf } from "../model/pods.ts";
import type { Store } from "./store.ts";

export const HOSTNAME = "kubernetes.io/hostname";
export const LOAD_LEVELS = 128;

export interface NodeEntry {
  node: Node;
  nodeClass: NodeClass;
  level: number;
  /** The entry's position in `nodeClass.byLoad[level]`. */
  position: number;
}

/** The nodes of a class differ only in name, size and load, so their taints and labels need checking only once. */
export interface NodeClass {
  readonly key: string;
  readonly sample: Node;
  readonly byLoad: (NodeEntry[] | undefined)[];
  size: number;
}

const nodeClassKey = ({ cordoned, taints, labels }: Node): string =>
  JSON.stringify([
    cordoned,
    taints.map(({ key, value, effect }) => [key, value, effect]),
    { ...labels, [HOSTNAME]: 0 },
  ]);

/** Sorts the nodes by class and load, so that the scheduler finds the least loaded ones without a scan. */
export class NodeClasses {
  readonly #store: Store;
  readonly #classes = new Map<string, NodeClass>();
  readonly #entries = new Map<string, NodeEntry>();
  /** The number of live pods, by node and then by workload. */
  readonly #podCounts = new Map<string, Map<string, number>>();

  constructor(store: Store) {
    this.#store = store;
    store.onNode.push((node, _previous, removed) => this.#onNode(node, removed));
    store.onPod.push((pod, previous, removed) => this.#onPod(pod, previous, removed));
  }

  all(): Iterable<NodeClass> {
    return this.#classes.values();
  }

  replicasOn(nodeName: string, pod: Pod): number {
    return this.#podCounts.get(nodeName)?.get(workloadIdOf(pod)) ?? 0;
  }

  #onNode(node: Node, removed: boolean): void {
    const known = this.#entries.get(node.name);
    if (known) this.#remove(known);
    if (known?.nodeClass.size === 0) this.#classes.delete(known.nodeClass.key);
    this.#entries.delete(node.name);
    if (removed) return;
    const key = nodeClassKey(node);
    const nodeClass = this.#classes.get(key) ?? { key, sample: node, byLoad: [], size: 0 };
    this.#classes.set(key, nodeClass);
    const entry = { node, nodeClass, level: 0, position: 0 };
    this.#entries.set(node.name, entry);
    this.#insert(entry);
  }

  #onPod(pod: Pod, previous: Pod | undefined, removed: boolean): void {
    const { nodeName } = pod;
    if (nodeName === undefined) return;
    const change = Number(!removed && isLive(pod)) - Number(previous?.nodeName !== undefined && isLive(previous));
    if (change === 0 && !removed) return;
    const podCounts = this.#podCounts.get(nodeName) ?? new Map<string, number>();
    podCounts.set(workloadIdOf(pod), this.replicasOn(nodeName, pod) + change);
    this.#podCounts.set(nodeName, podCounts);
    const entry = this.#entries.get(nodeName);
    if (!entry) return;
    this.#remove(entry);
    this.#insert(entry);
  }

  #insert(entry: NodeEntry): void {
    const { name, allocatable } = entry.node;
    const { requested } = this.#store.index.loadOf(name);
    const share = (resource: string): number => Math.min(1, (requested[resource] ?? 0) / (allocatable[resource] || 1));
    entry.level = Math.floor(((share("cpu") + share("memory") + share("pods")) / 3) * (LOAD_LEVELS - 1));
    entry.position = (entry.nodeClass.byLoad[entry.level] ??= []).push(entry) - 1;
    entry.nodeClass.size += 1;
  }

  #remove(entry: NodeEntry): void {
    const row = entry.nodeClass.byLoad[entry.level] ?? [];
    const last = row.pop();
    entry.nodeClass.size -= 1;
    if (!last || last === entry) return;
    row[entry.position] = last;
    last.position = entry.position;
  }
}
