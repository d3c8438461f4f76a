import { isDeepStrictEqual } from "node:util";
import type {
  VolumeAttachment,
  DisruptionBudget,
  ClusterChange,
  CsiNode,
  LoadBalancer,
  Node,
  Pod,
  PodTerm,
  Resources,
  Selector,
  Volume,
  WebhookBackend,
  Workload,
} from "../cluster.ts";
import { isFinished, isHealthy, isLive, isNodeBound, workloadIdOf } from "../pods.ts";
import { LabelIndex, SelectorIndex } from "./label-index.ts";
import { Multimap } from "../../../lib/multimap.ts";
import { type IndexedAntiAffinityTerm, AntiAffinityIndex } from "./anti-affinity-index.ts";
import { BudgetCoverage } from "./budget-coverage.ts";
import { StorageIndex, type StorageView } from "./storage-index.ts";
import { nodeOfServer, serverIdsOf } from "../server-node-match.ts";

/** The pods of one workload, with counts of the live and the healthy ones. */
export interface WorkloadPods {
  readonly id: string;
  readonly pods: ReadonlySet<Pod>;
  readonly live: number;
  readonly healthy: number;
}

/** The unfinished pods on one node. */
export interface NodeLoad {
  /** The pods that a drain must move, each with its workload. */
  readonly movable: ReadonlyMap<Pod, WorkloadPods>;
  readonly nodeBound: ReadonlySet<Pod>;
  readonly requested: Resources;
  /** How many of the movable pods are healthy. */
  readonly healthy: number;
}

interface MutableWorkloadPods extends WorkloadPods {
  readonly pods: Set<Pod>;
  live: number;
  healthy: number;
}

interface MutableNodeLoad extends NodeLoad {
  readonly movable: Map<Pod, WorkloadPods>;
  readonly nodeBound: Set<Pod>;
  readonly requested: Record<string, number>;
  healthy: number;
}

const emptyLoad = (): MutableNodeLoad => ({ movable: new Map(), nodeBound: new Set(), requested: {}, healthy: 0 });
const NO_LOAD: NodeLoad = emptyLoad();

/** Decisions get this read-only view of the index. */
export type ClusterView = Omit<ClusterIndex, "apply">;

/** The cluster, indexed as it changes, so that a decision never has to scan it. */
export class ClusterIndex {
  readonly #nodes = new Map<string, Node>();
  readonly #nodesByServer = new Multimap<Node>();
  readonly #registered = new Set<string>();
  /** The last version of each removed Node, by UID. */
  readonly #removedNodes = new Map<string, number>();
  readonly #pods = new Map<string, Pod>();
  readonly #podsByLabel = new LabelIndex<Pod>();
  readonly #unscheduled = new Set<Pod>();
  readonly #withNegativePriority = new Set<Pod>();
  readonly #loads = new Map<string, MutableNodeLoad>();
  readonly #replicas = new Map<string, MutableWorkloadPods>();
  readonly #antiAffinityTerms = new AntiAffinityIndex();
  readonly #workloads = new Map<string, Workload>();
  readonly #daemonSets = new Map<string, Workload>();
  readonly #surged = new Map<string, Workload>();
  readonly #coverage = new Map<string, BudgetCoverage>();
  readonly #coverageByLabel = new SelectorIndex<BudgetCoverage>();
  readonly #coverageByPod = new Map<Pod, BudgetCoverage[]>();
  readonly #storage = new StorageIndex();
  readonly #loadBalancers = new Map<string, LoadBalancer>();
  readonly #attachments = new Map<string, VolumeAttachment>();
  readonly #attachmentsByNode = new Multimap<VolumeAttachment>();
  readonly #csiNodes = new Map<string, CsiNode>();
  #webhooks: readonly WebhookBackend[] = [];

  get nodes(): ReadonlyMap<string, Node> {
    return this.#nodes;
  }

  /** By UID. */
  get pods(): ReadonlyMap<string, Pod> {
    return this.#pods;
  }

  /** Live pods with no node yet. */
  get unscheduled(): ReadonlySet<Pod> {
    return this.#unscheduled;
  }

  get withNegativePriority(): ReadonlySet<Pod> {
    return this.#withNegativePriority;
  }

  get workloads(): ReadonlyMap<string, Workload> {
    return this.#workloads;
  }

  get daemonSets(): ReadonlyMap<string, Workload> {
    return this.#daemonSets;
  }

  get surged(): ReadonlyMap<string, Workload> {
    return this.#surged;
  }

  get replicas(): ReadonlyMap<string, WorkloadPods> {
    return this.#replicas;
  }

  get storage(): StorageView {
    return this.#storage;
  }

  get loadBalancers(): ReadonlyMap<string, LoadBalancer> {
    return this.#loadBalancers;
  }

  get webhooks(): readonly WebhookBackend[] {
    return this.#webhooks;
  }

  nodeOfServer(serverId: string): Node | undefined {
    return nodeOfServer(serverId, this.#nodesByServer.get(serverId));
  }

  /** Tells whether the server has had a Node at any time since the index was made. */
  hasHadNode(serverId: string): boolean {
    return this.#registered.has(serverId);
  }

  /** Lists the node names that pods are bound to but that no Node has. */
  missingNodes(): string[] {
    return this.#loads
      .keys()
      .filter((name) => !this.#nodes.has(name))
      .toArray();
  }

  loadOf(nodeName: string): NodeLoad {
    return this.#loads.get(nodeName) ?? NO_LOAD;
  }

  /** Finished pods are left out. */
  podsMatching(namespaces: readonly string[] | "all", selector: Selector | undefined): Pod[] {
    return this.#podsByLabel.matching(namespaces, selector);
  }

  /** Lists the anti-affinity terms of scheduled pods that match this pod. */
  termsAgainst(pod: Pod): IndexedAntiAffinityTerm[] {
    return this.#antiAffinityTerms.against(pod);
  }

  /** Lists the same terms as `termsAgainst`, once for each pod that has the term. */
  antiAffinitiesAgainst(pod: Pod): { readonly pod: Pod; readonly term: PodTerm }[] {
    return this.termsAgainst(pod).flatMap((term) => [...term.pods].map((owner) => ({ pod: owner, term })));
  }

  allBudgets(): DisruptionBudget[] {
    return Array.from(this.#coverage.values(), ({ budget }) => budget);
  }

  budgetsOf(pod: Pod): DisruptionBudget[] {
    return this.#coverageByPod.get(pod)?.map(({ budget }) => budget) ?? [];
  }

  /** The Eviction API goes by the stored status, even where that counts pods which the budget no longer selects. */
  allowedByStoredStatus(budget: DisruptionBudget): number {
    return this.#coverage.get(budget.id)?.reported.allowed ?? 0;
  }

  /** The count comes from the pods, so it may be ahead of the budget's own status. */
  healthyUnder(budget: DisruptionBudget): number {
    return this.#coverage.get(budget.id)?.healthy ?? 0;
  }

  volumesOf(pod: Pod): Volume[] {
    return this.#storage.volumesOf(pod);
  }

  attachmentsOn(nodeName: string): ReadonlySet<VolumeAttachment> {
    return this.#attachmentsByNode.get(nodeName);
  }

  csiDriversOn(nodeName: string): readonly string[] {
    return this.#csiNodes.get(nodeName)?.drivers ?? [];
  }

  attachLimitsOn(nodeName: string): Resources | undefined {
    return this.#csiNodes.get(nodeName)?.attachLimits;
  }

  apply(change: ClusterChange): void {
    if (change.kind === "webhooks") {
      this.#webhooks = change.backends;
      return;
    }
    const present = !change.removed;
    switch (change.kind) {
      case "node":
        this.#setNode(change.object, present);
        break;
      case "pod":
        this.#setPod(change.object, present);
        break;
      case "workload":
        this.#setWorkload(change.object, present);
        break;
      case "budget":
        this.#setBudget(change.object, present);
        break;
      case "volume":
        this.#storage.setVolume(change.object, present);
        break;
      case "loadBalancer":
        put(this.#loadBalancers, change.object.name, present ? change.object : undefined);
        break;
      case "attachment":
        this.#setAttachment(change.object, present);
        break;
      case "csiNodes":
        put(this.#csiNodes, change.object.nodeName, present ? change.object : undefined);
        break;
    }
  }

  #setNode(node: Node, present: boolean): void {
    const known = this.#nodes.get(node.name);
    if (!present) this.#removedNodes.set(node.uid, Number(node.resourceVersion));
    if (present ? this.#isOutdated(node) : known?.uid !== node.uid) return;
    if (known) for (const id of serverIdsOf(known)) this.#nodesByServer.delete(id, known);
    put(this.#nodes, node.name, present ? node : undefined);
    if (present) for (const id of serverIdsOf(node)) this.#nodesByServer.add(id, node);
    for (const id of serverIdsOf(node)) this.#registered.add(id);
  }

  /** A Node can arrive out of order, because the reply to our own patch and the watch can overtake each other. */
  #isOutdated({ name, uid, resourceVersion }: Node): boolean {
    const version = Number(resourceVersion);
    return version < Number(this.#nodes.get(name)?.resourceVersion) || version <= (this.#removedNodes.get(uid) ?? -1);
  }

  #setPod(pod: Pod, present: boolean): void {
    const known = this.#pods.get(pod.uid);
    if (known) this.#countPod(known, -1);
    this.#storage.recordPodData(pod, present);
    if (present && !isFinished(pod)) this.#countPod(pod, 1);
  }

  #countPod(pod: Pod, sign: 1 | -1): void {
    const present = sign > 0;
    put(this.#pods, pod.uid, present ? pod : undefined);
    this.#podsByLabel.toggle(pod, present);
    this.#storage.togglePod(pod, present);
    if (pod.constraints.priority < 0) toggle(this.#withNegativePriority, pod, present);
    const coverage = present
      ? this.#coverageByLabel.selecting(pod.namespace, pod.labels)
      : this.#coverageByPod.get(pod);
    put(this.#coverageByPod, pod, present && coverage?.length ? coverage : undefined);
    for (const entry of coverage ?? []) entry.count(pod, sign);
    const replicas = this.#countReplica(pod, sign);
    if (pod.nodeName === undefined) {
      toggle(this.#unscheduled, pod, present && isLive(pod));
      return;
    }
    this.#countLoad(pod, pod.nodeName, replicas, sign);
    this.#antiAffinityTerms.toggle(pod, present);
  }

  #countReplica(pod: Pod, sign: 1 | -1): WorkloadPods {
    const id = workloadIdOf(pod);
    const replicas = this.#replicas.get(id) ?? { id, pods: new Set(), live: 0, healthy: 0 };
    toggle(replicas.pods, pod, sign > 0);
    if (isLive(pod)) replicas.live += sign;
    if (isHealthy(pod)) replicas.healthy += sign;
    put(this.#replicas, id, replicas.pods.size > 0 ? replicas : undefined);
    return replicas;
  }

  #countLoad(pod: Pod, nodeName: string, replicas: WorkloadPods, sign: 1 | -1): void {
    const load = this.#loads.get(nodeName) ?? emptyLoad();
    if (isNodeBound(pod)) {
      toggle(load.nodeBound, pod, sign > 0);
    } else {
      put(load.movable, pod, sign > 0 ? replicas : undefined);
      if (isHealthy(pod)) load.healthy += sign;
    }
    for (const [resource, amount] of Object.entries(pod.constraints.requests)) {
      load.requested[resource] = (load.requested[resource] ?? 0) + sign * amount;
    }
    put(this.#loads, nodeName, load.movable.size + load.nodeBound.size > 0 ? load : undefined);
  }

  #setWorkload(workload: Workload, present: boolean): void {
    put(this.#workloads, workload.id, present ? workload : undefined);
    put(this.#daemonSets, workload.id, present && workload.kind === "DaemonSet" ? workload : undefined);
    put(this.#surged, workload.id, present && workload.surgedFor !== undefined ? workload : undefined);
  }

  #setBudget(budget: DisruptionBudget, present: boolean): void {
    const known = this.#coverage.get(budget.id);
    if (present && known && isDeepStrictEqual(known.selector, budget.selector)) {
      known.update(budget);
      return;
    }
    if (known) this.#cover(known, false);
    if (present) this.#cover(new BudgetCoverage(budget), true);
  }

  #cover(coverage: BudgetCoverage, present: boolean): void {
    const { id, namespace } = coverage.budget;
    put(this.#coverage, id, present ? coverage : undefined);
    this.#coverageByLabel.toggle(namespace, coverage, present);
    for (const pod of this.#podsByLabel.matching([namespace], coverage.selector)) {
      const others = this.#coverageByPod.get(pod)?.filter((entry) => entry !== coverage) ?? [];
      this.#coverageByPod.set(pod, present ? [...others, coverage] : others);
      if (present) coverage.count(pod, 1);
    }
  }

  #setAttachment(attachment: VolumeAttachment, present: boolean): void {
    const known = this.#attachments.get(attachment.name);
    if (known) this.#attachmentsByNode.delete(known.nodeName, known);
    put(this.#attachments, attachment.name, present ? attachment : undefined);
    if (present) this.#attachmentsByNode.add(attachment.nodeName, attachment);
  }
}

function put<Key, Value>(map: Map<Key, Value>, key: Key, value: Value | undefined): void {
  if (value === undefined) map.delete(key);
  else map.set(key, value);
}

function toggle<Value>(set: Set<Value>, value: Value, present: boolean): void {
  if (present) set.add(value);
  else set.delete(value);
}
