/**
 * Counts the serving pods of each workload. It imports only types from the product, so that a bug there cannot hide
 * itself.
 */
import type { DisruptionBudget, Labels, Pod, Requirement, Volume } from "../../../src/engine/model/cluster.ts";
import type { SimulationEnv, Store } from "../../../src/engine/simulation/store.ts";

export const workloadOf = (pod: Pod) => pod.owner?.id ?? `Pod ${pod.namespace}/${pod.name}`;
/** A test puts this label on the pods that it knows to serve only their own node. The product does not read it. */
export const NODE_POD_LABEL = "model/serves-its-node";
export const belongsToNode = (pod: Pod) =>
  pod.mirror || pod.owner?.kind === "DaemonSet" || NODE_POD_LABEL in pod.labels;
export const hasEnded = (pod: Pod) => pod.phase === "Succeeded" || pod.phase === "Failed";

export function matchesRequirement({ key, operator, values }: Requirement, labels: Labels) {
  if (operator === "Exists" || operator === "DoesNotExist") return key in labels === (operator === "Exists");
  return values.includes(labels[key] ?? "\0") === (operator === "In");
}

const selects = (budget: DisruptionBudget, pod: Pod) =>
  budget.namespace === pod.namespace &&
  (budget.selector?.every((requirement) => matchesRequirement(requirement, pod.labels)) ?? false);

const share = (amount: number | string, total: number) =>
  typeof amount === "number" ? amount : Math.ceil((Number(amount.replace("%", "")) * total) / 100);

export interface TrackedWorkload {
  readonly id: string;
  /** One pod stands for all, as a workload's pods have the same labels. */
  readonly sample: Pod;
  /** The UIDs of the pods that serve. */
  readonly serving: Set<string>;
  /** How many pods it had, and how many of them served, when the record began. */
  pods: number;
  baseline: number;
  lowest: number;
  /** The most pods that have served since the present rollout began. */
  best: number;
  /** When the workload last became degraded. */
  degradedSince: number;
}

export class AvailabilityTracker {
  readonly workloads = new Map<string, TrackedWorkload>();
  /** The workloads with fewer serving pods than they should have. */
  readonly degraded = new Set<TrackedWorkload>();
  readonly #store: Store;
  readonly #clock: SimulationEnv["clock"];
  readonly #workloadsByNamespace = new Map<string, TrackedWorkload[]>();
  readonly #budgetsByNamespace = new Map<string, Set<string>>();
  readonly #deadNodes = new Set<string>();

  constructor({ store, clock }: SimulationEnv) {
    this.#clock = clock;
    this.#store = store;
    for (const budget of store.budgets.values()) this.noteBudget(budget);
    for (const pod of store.pods.values()) {
      if (belongsToNode(pod) || hasEnded(pod)) continue;
      const tracked = this.#trackedWorkloadOf(pod);
      tracked.pods += 1;
      if (this.#serves(pod)) tracked.serving.add(pod.uid);
      tracked.baseline = tracked.lowest = tracked.best = tracked.serving.size;
    }
  }

  noteBudget({ id, namespace }: DisruptionBudget) {
    this.#budgetsByNamespace.set(namespace, (this.#budgetsByNamespace.get(namespace) ?? new Set<string>()).add(id));
  }

  /** The pods of a dead node stop serving at once, whatever the API server still says. */
  noteDeadNode(name: string, isDead: boolean) {
    if (isDead) this.#deadNodes.add(name);
    else this.#deadNodes.delete(name);
  }

  /** A replica whose volume a fault has destroyed may never serve again, so it is no longer due. */
  noteLostDisk(nodeName: string) {
    const isLost = ({ nodeAffinity = [] }: Volume) =>
      nodeAffinity.flat().some(({ values }) => values.includes(nodeName));
    const lost = new Set(
      this.#store.volumes
        .values()
        .filter(isLost)
        .map(({ claim }) => claim),
    );
    for (const pod of this.#store.pods.values())
      if (pod.claims.some((claim) => lost.has(`${pod.namespace}/${claim}`))) this.#trackedWorkloadOf(pod).baseline -= 1;
  }

  /** Returns the pod's workload if the pod has just stopped serving. */
  count(pod: Pod, removed: boolean) {
    if (belongsToNode(pod)) return undefined;
    const tracked = this.#trackedWorkloadOf(pod);
    const serves = !removed && this.#serves(pod);
    if (serves) tracked.serving.add(pod.uid);
    const stopped = !serves && tracked.serving.delete(pod.uid);
    tracked.lowest = Math.min(tracked.lowest, tracked.serving.size);
    tracked.best = Math.max(tracked.best, tracked.serving.size);
    if (!this.degraded.has(tracked)) tracked.degradedSince = this.#clock.now();
    if (this.isReplicated(tracked) && tracked.serving.size < this.expectedServing(tracked)) this.degraded.add(tracked);
    else this.degraded.delete(tracked);
    return stopped ? tracked : undefined;
  }

  isReplicated({ sample }: TrackedWorkload) {
    return sample.owner !== undefined && sample.owner.kind !== "Job" && sample.restartPolicy === "Always";
  }

  /** Tells whether the pod is a Deployment's only replica and can run beside its successor. */
  mayRunTwice(pod: Pod) {
    const workload = this.#store.workloads.get(workloadOf(pod));
    if (workload?.kind !== "Deployment" || workload.replicas !== 1 || workload.neverSurges) return false;
    const claims = pod.claims.map((claim) => `${pod.namespace}/${claim}`);
    if (this.#store.volumes.values().some(({ claim = "", shared }) => !shared && claims.includes(claim))) return false;
    const domainCount = (key: string) => new Set(this.#store.nodes.values().map(({ labels }) => labels[key])).size;
    return !pod.constraints.antiAffinity.some(
      ({ selector, topologyKey }) =>
        selector?.every((each) => matchesRequirement(each, pod.labels)) && domainCount(topologyKey) < 2,
    );
  }

  /** Returns how many pods should serve, which is no more than served at the start. */
  expectedServing(tracked: TrackedWorkload) {
    return Math.min(tracked.baseline, this.#scaleOf(tracked));
  }

  /** Lists the budgets that select a pod. Their figures are computed here, and not read from their status. */
  budgetsOver(pod: Pod) {
    const ids = [...(this.#budgetsByNamespace.get(pod.namespace) ?? [])];
    const budgets = ids.flatMap((id) => this.#store.budgets.get(id) ?? []).filter((budget) => selects(budget, pod));
    return budgets.map((budget) => {
      const workloads =
        this.#workloadsByNamespace.get(pod.namespace)?.filter(({ sample }) => selects(budget, sample)) ?? [];
      const serving = workloads.reduce((sum, tracked) => sum + tracked.serving.size, 0);
      const total = workloads.reduce((sum, tracked) => sum + (tracked.sample.owner ? this.#scaleOf(tracked) : 0), 0);
      const { id, minAvailable, maxUnavailable = 0 } = budget;
      const required = minAvailable === undefined ? total - share(maxUnavailable, total) : share(minAvailable, total);
      return { id, serving, required };
    });
  }

  #scaleOf({ id, sample, pods }: TrackedWorkload) {
    const hasObject = sample.owner?.kind === "Deployment" || sample.owner?.kind === "StatefulSet";
    return hasObject ? (this.#store.workloads.get(id)?.replicas ?? 0) : pods;
  }

  #serves(pod: Pod) {
    return pod.ready && pod.deletionDeadline === undefined && !this.#deadNodes.has(pod.nodeName ?? "");
  }

  #trackedWorkloadOf(pod: Pod) {
    const id = workloadOf(pod);
    const known = this.workloads.get(id);
    if (known) return known;
    const tracked = {
      id,
      sample: pod,
      serving: new Set<string>(),
      pods: 0,
      baseline: 0,
      lowest: 0,
      best: 0,
      degradedSince: 0,
    };
    this.workloads.set(id, tracked);
    const neighbours = this.#workloadsByNamespace.get(pod.namespace) ?? [];
    neighbours.push(tracked);
    this.#workloadsByNamespace.set(pod.namespace, neighbours);
    return tracked;
  }
}
