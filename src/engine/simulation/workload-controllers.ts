import type { Node, Owner, Pod, Workload } from "../model/cluster.ts";
import { isHealthy, isLive } from "../model/pods.ts";
import { untoleratedTaint, selectsNode } from "../model/selectors.ts";
import { workQueue } from "./virtual-clock.ts";
import type { SimulationEnv } from "./store.ts";

interface Controller {
  readonly owner: Owner;
  readonly template: Pod;
  /** The last pod with each ordinal of a StatefulSet. Its successor takes over its claims. */
  readonly podsByOrdinal: Map<number, Pod>;
  /** The pods of an operator that have left with claims of their own. Each is made again with those claims. */
  readonly departed: Pod[];
  /** The replica count of an owner that has no Workload object, such as a Job. */
  wanted: number;
}

const hasWorkloadObject = ({ kind }: Owner): boolean => ["Deployment", "StatefulSet", "DaemonSet"].includes(kind);
const nameOf = ({ id }: Owner): string => id.slice(id.indexOf("/") + 1);

/** Sorts pods in the order in which a ReplicaSet deletes them. */
const byScaleDownOrder = (a: Pod, b: Pod): number =>
  Number(a.nodeName !== undefined) - Number(b.nodeName !== undefined) ||
  Number(a.ready) - Number(b.ready) ||
  b.readyChangedAt - a.readyChangedAt;

/** Simulates the workload controllers. Each uses the first pod that it adopts as its template. */
export class WorkloadControllers {
  readonly #env: SimulationEnv;
  readonly #controllers = new Map<string, Controller>();
  readonly #enqueue: (id: string) => void;
  readonly #enqueueNode: (name: string) => void;

  constructor(env: SimulationEnv) {
    const { clock, store, timing } = env;
    this.#env = env;
    const delay = (): number => timing.reactMs;
    this.#enqueue = workQueue(clock, delay, (id) => this.#reconcile(id));
    this.#enqueueNode = workQueue(clock, delay, (name) => this.#reconcileDaemons(name));
    store.onPod.push((pod, previous, removed) => this.#onPod(pod, previous, removed));
    store.onWorkload.push(({ id }) => this.#enqueue(id));
    store.onNode.push((node, previous) => {
      if (node.labels !== previous?.labels || node.taints !== previous.taints) this.#enqueueNode(node.name);
    });
  }

  /**
   * Registers a pod with its owner's controller. For a DaemonSet the pod need not exist, and serves only as the
   * template.
   */
  adopt(pod: Pod): void {
    const { owner } = pod;
    if (!owner || pod.mirror) return;
    const controller = this.#controllers.get(owner.id) ?? {
      owner,
      template: pod,
      podsByOrdinal: new Map(),
      departed: [],
      wanted: 0,
    };
    this.#controllers.set(owner.id, controller);
    if (pod.ordinal !== undefined) controller.podsByOrdinal.set(pod.ordinal, pod);
    if (isLive(pod)) controller.wanted += 1;
    this.#enqueue(owner.id);
  }

  /** Changes the pods that the owner makes from now on, as a deploy does. */
  updateTemplate(ownerId: string, changes: Partial<Pod>): void {
    const controller = this.#controllers.get(ownerId);
    if (controller) this.#controllers.set(ownerId, { ...controller, template: { ...controller.template, ...changes } });
  }

  /** Returns what the scale subresource reads, or undefined for an owner that has none. */
  scaleOf(owner: Owner): number | undefined {
    if (owner.kind === "Job" || owner.kind === "DaemonSet") return undefined;
    return this.#wantedBy(owner);
  }

  #wantedBy(owner: Owner): number {
    if (hasWorkloadObject(owner)) return this.#env.store.workloads.get(owner.id)?.replicas ?? 0;
    return this.#controllers.get(owner.id)?.wanted ?? 0;
  }

  #onPod(pod: Pod, previous: Pod | undefined, removed: boolean): void {
    const controller = pod.owner && this.#controllers.get(pod.owner.id);
    if (!controller || !previous) return;
    const { id, kind } = controller.owner;
    if (kind === "Job" && pod.phase === "Succeeded" && isLive(previous)) controller.wanted -= 1;
    const hasLeft = isLive(previous) && (removed || !isLive(pod));
    if (kind === "Custom" && hasLeft && pod.claims.length > 0) controller.departed.push(pod);
    if (kind !== "DaemonSet") this.#enqueue(id);
    else if (removed && pod.nodeName !== undefined) this.#enqueueNode(pod.nodeName);
  }

  #reconcile(id: string): void {
    const { store } = this.#env;
    const controller = this.#controllers.get(id);
    if (!controller) return;
    if (controller.owner.kind === "StatefulSet") this.#reconcileStatefulSet(controller);
    else if (controller.owner.kind === "DaemonSet") for (const name of store.nodes.keys()) this.#enqueueNode(name);
    else this.#reconcileReplicas(controller);
  }

  #reconcileReplicas({ owner, template, departed }: Controller): void {
    const { store } = this.#env;
    const pods = [...(store.index.replicas.get(owner.id)?.pods ?? [])];
    const owned = pods.filter((pod) => isLive(pod) && pod.releasedFor === undefined);
    const missing = this.#wantedBy(owner) - owned.length;
    const { pinnedTo: nodeName, createError } = store.workloads.get(owner.id) ?? {};
    for (let made = 0; made < missing && createError === undefined; made++)
      this.#create(departed.shift() ?? template, { nodeName });
    if (missing >= 0) return;
    for (const { uid } of owned.sort(byScaleDownOrder).slice(0, -missing)) store.deletePod(uid);
  }

  #reconcileStatefulSet({ owner, template, podsByOrdinal }: Controller): void {
    const { store } = this.#env;
    const { replicas = 0, ordered = false, pinnedTo: nodeName } = store.workloads.get(owner.id) ?? {};
    const pods = [...(store.index.replicas.get(owner.id)?.pods ?? [])];
    const byOrdinal = new Map(pods.map((pod) => [pod.ordinal, pod]));
    for (let ordinal = 0; ordinal < replicas; ordinal++) {
      const pod = byOrdinal.get(ordinal);
      const model = podsByOrdinal.get(ordinal) ?? { ...template, claims: [] };
      if (!pod) this.#create(model, { name: `${nameOf(owner)}-${ordinal}`, ordinal, nodeName });
      if (ordered && !(pod && isHealthy(pod))) return;
    }
    for (const { uid, ordinal = 0 } of pods) if (ordinal >= replicas) store.deletePod(uid);
  }

  #reconcileDaemons(nodeName: string): void {
    const { store } = this.#env;
    const node = store.nodes.get(nodeName);
    if (!node) return;
    const present = new Map([...store.index.loadOf(nodeName).nodeBound].map((pod) => [pod.owner?.id, pod]));
    for (const daemonSet of store.index.daemonSets.values()) this.#reconcileDaemon(daemonSet, node, present);
  }

  #reconcileDaemon(daemonSet: Workload, node: Node, present: ReadonlyMap<string | undefined, Pod>): void {
    const { id, daemonConstraints: constraints, pinnedTo = node.name } = daemonSet;
    const template = this.#controllers.get(id)?.template;
    if (!constraints || !template) return;
    const pod = present.get(id);
    if (pinnedTo !== node.name || !selectsNode(constraints, node)) {
      if (pod) this.#env.store.deletePod(pod.uid);
    } else if (!pod && !untoleratedTaint(constraints, node.taints)) {
      this.#create(template, { nodeName: node.name, constraints });
    }
  }

  #create(template: Pod, own: Partial<Pod>): void {
    const { clock, store } = this.#env;
    const serial = store.serial();
    const object: Pod = {
      ...template,
      uid: `pod-${serial}`,
      name: `${template.owner ? nameOf(template.owner) : template.name}-${serial}`,
      phase: "Pending",
      ready: false,
      createdAt: clock.now(),
      readyChangedAt: clock.now(),
      deletionDeadline: undefined,
      restarts: 0,
      hasStarted: false,
      isWorking: false,
      hasOnlySidecarsLeft: false,
      unschedulable: false,
      isGated: false,
      notRunningReason: undefined,
      releasedFor: undefined,
      isReplacingClaims: false,
      ...own,
    };
    store.apply({ kind: "pod", object });
  }
}
