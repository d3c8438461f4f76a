import { type Cluster, isDaemon, isReady, type Node, type Pod } from "../cluster/index.ts";
import { isFinished } from "../cluster/kinds.ts";
import type { Process, Report } from "./process.ts";

/** A node group as a cloud provider shows it to the autoscaler. */
export interface ScalableGroup {
  readonly name: string;
  readonly min: number;
  readonly max: number;
  readonly size: number;
  resize(size: number, removing: readonly string[]): Promise<void> | void;
}

export type Provider = () => Promise<ScalableGroup[]>;

const SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const GROUP_LABELS = [
  "magnum.openstack.org/nodegroup",
  "node.cluster.x-k8s.io/nodegroup",
  "capi.stackhpc.com/node-group",
];

const groupOf = ({ metadata }: Node): string | undefined =>
  GROUP_LABELS.map((key) => metadata.labels?.[key]).find(Boolean);

const isUnschedulable = (pod: Pod): boolean =>
  !pod.spec?.nodeName &&
  !isDaemon(pod) &&
  (pod.status?.conditions?.some(({ reason }) => reason === "Unschedulable") ?? false);

/** The taint of a node that is not Ready stays for a moment after it has got Ready. */
const admits = ({ metadata, spec }: Node, pod: Pod): boolean =>
  !spec?.unschedulable &&
  (spec?.taints ?? []).every(({ key, effect }) => effect === "PreferNoSchedule" || key.endsWith("/not-ready")) &&
  Object.entries(pod.spec?.nodeSelector ?? {}).every(([key, value]) => metadata.labels?.[key] === value);

/**
 * The cluster autoscaler's main loop, a node at a time. It takes any unschedulable pod to fit a new node of any group,
 * and removes only nodes that are empty.
 */
export class Autoscaler implements Process {
  readonly #cluster: Cluster;
  readonly #provider: Provider;
  readonly #unneededMs: number;
  readonly #report: Report;
  /** By Node uid. */
  #idleSince = new Map<string, number>();
  /** The uids of the Nodes that it has asked to have removed. */
  readonly #removed = new Set<string>();

  constructor(cluster: Cluster, provider: Provider, unneededMs: number, report: Report) {
    this.#cluster = cluster;
    this.#provider = provider;
    this.#unneededMs = unneededMs;
    this.#report = report;
  }

  async step(): Promise<void> {
    const unneeded = this.#unneeded();
    const isShort = this.#cluster.pods.list().some(isUnschedulable);
    if (!isShort && unneeded.length === 0) return;
    const groups = await this.#provider();
    await (isShort ? this.#scaleUp(groups) : this.#scaleDown(groups, unneeded));
  }

  #readyNodes(): Node[] {
    return this.#cluster.nodes.list().filter((node) => isReady(node) && !this.#removed.has(node.metadata.uid));
  }

  #emptyNodes(): Node[] {
    const pods = this.#cluster.pods.list().filter((pod) => !isDaemon(pod) && !isFinished(pod));
    const used = new Set(pods.map(({ spec }) => spec?.nodeName));
    return this.#readyNodes().filter((node) => groupOf(node) && !used.has(node.metadata.name));
  }

  /** As in `filterOutSchedulable`, a pod that a node has room for is left to the scheduler, however long that takes. */
  #needsNewNode(): boolean {
    const empty = this.#emptyNodes();
    return this.#cluster.pods.list().some((pod) => isUnschedulable(pod) && !empty.some((node) => admits(node, pod)));
  }

  #unneeded(): Node[] {
    const idle = this.#emptyNodes().filter(({ metadata }) => metadata.annotations?.[SCALE_DOWN_DISABLED] !== "true");
    const now = Date.now();
    this.#idleSince = new Map(idle.map(({ metadata: { uid } }) => [uid, this.#idleSince.get(uid) ?? now]));
    return idle.filter(({ metadata: { uid } }) => now - (this.#idleSince.get(uid) ?? now) >= this.#unneededMs);
  }

  async #scaleUp(groups: readonly ScalableGroup[]): Promise<void> {
    // The scheduler takes a moment to use a node that has just come.
    const arrived = this.#readyNodes().filter(
      ({ metadata }) => Date.now() - Date.parse(metadata.creationTimestamp ?? "") > 3000,
    );
    const awaitsNodes = ({ name, size }: ScalableGroup): boolean =>
      arrived.filter((node) => groupOf(node) === name).length < size;
    const open = groups.filter(({ size, max }) => size < max);
    const [group] = open;
    if (!group || open.some(awaitsNodes) || !this.#needsNewNode()) return;
    this.#report({ action: "grow", group: group.name });
    await group.resize(group.size + 1, []);
  }

  async #scaleDown(groups: readonly ScalableGroup[], unneeded: readonly Node[]): Promise<void> {
    for (const group of groups.filter(({ size, min }) => size > min)) {
      const node = unneeded.find((candidate) => groupOf(candidate) === group.name);
      if (!node) continue;
      this.#removed.add(node.metadata.uid);
      this.#report({ action: "shrink", group: group.name, node: node.metadata.name });
      await group.resize(group.size - 1, [node.status?.nodeInfo?.systemUUID ?? ""]);
    }
  }
}
