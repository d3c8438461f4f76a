/** The judge's count of who serves. It takes only types from the product, so that one fault cannot hide another. */
import type { Budget, Labels, Pod, Requirement } from "../../../src/engine/model/cluster.ts";
import type { Stage, Store } from "../../../src/engine/simulation/store.ts";

export const workloadOf = (pod: Pod) => pod.owner?.id ?? `Pod ${pod.namespace}/${pod.name}`;
export const belongsToNode = (pod: Pod) => pod.mirror || pod.owner?.kind === "DaemonSet";
export const hasEnded = (pod: Pod) => pod.phase === "Succeeded" || pod.phase === "Failed";

export function meets({ key, operator, values }: Requirement, labels: Labels) {
  if (operator === "Exists" || operator === "DoesNotExist") return key in labels === (operator === "Exists");
  return values.includes(labels[key] ?? "\0") === (operator === "In");
}

const selects = (budget: Budget, pod: Pod) =>
  budget.namespace === pod.namespace &&
  (budget.selector?.every((requirement) => meets(requirement, pod.labels)) ?? false);

const share = (amount: number | string, total: number) =>
  typeof amount === "number" ? amount : Math.ceil((Number(amount.replace("%", "")) * total) / 100);

export interface Team {
  readonly id: string;
  /** Its pods all have the same labels. */
  readonly sample: Pod;
  /** UIDs. */
  readonly serving: Set<string>;
  /** How many pods it had, and how many of them served, when the record began. */
  pods: number;
  baseline: number;
  lowest: number;
  /** When it last fell short. */
  shortSince: number;
}

export class RollCall {
  readonly teams = new Map<string, Team>();
  /** Those with fewer serving pods than they should have. */
  readonly short = new Set<Team>();
  readonly #store: Store;
  readonly #clock: Stage["clock"];
  readonly #teamsByNamespace = new Map<string, Team[]>();
  readonly #budgetsByNamespace = new Map<string, Set<string>>();
  readonly #deadNodes = new Set<string>();

  constructor({ store, clock }: Stage) {
    this.#clock = clock;
    this.#store = store;
    for (const budget of store.budgets.values()) this.noteBudget(budget);
    for (const pod of store.pods.values()) {
      if (belongsToNode(pod) || hasEnded(pod)) continue;
      const team = this.#teamOf(pod);
      team.pods += 1;
      if (this.#serves(pod)) team.serving.add(pod.uid);
      team.baseline = team.lowest = team.serving.size;
    }
  }

  noteBudget({ id, namespace }: Budget) {
    this.#budgetsByNamespace.set(namespace, (this.#budgetsByNamespace.get(namespace) ?? new Set<string>()).add(id));
  }

  /** Its pods stop serving at once, whatever the API server still says. */
  noteDeadNode(name: string, isDead: boolean) {
    if (isDead) this.#deadNodes.add(name);
    else this.#deadNodes.delete(name);
  }

  /** Returns the pod's team if the pod has just stopped serving. */
  count(pod: Pod, removed: boolean) {
    if (belongsToNode(pod)) return undefined;
    const team = this.#teamOf(pod);
    const serves = !removed && this.#serves(pod);
    if (serves) team.serving.add(pod.uid);
    const stopped = !serves && team.serving.delete(pod.uid);
    team.lowest = Math.min(team.lowest, team.serving.size);
    if (!this.short.has(team)) team.shortSince = this.#clock.now();
    if (this.isReplicated(team) && team.serving.size < this.due(team)) this.short.add(team);
    else this.short.delete(team);
    return stopped ? team : undefined;
  }

  isReplicated({ sample }: Team) {
    return sample.owner !== undefined && sample.owner.kind !== "Job";
  }

  /** A Deployment of one replica, which nothing keeps from running beside its successor. */
  mayRunTwice(pod: Pod) {
    const workload = this.#store.workloads.get(workloadOf(pod));
    if (workload?.kind !== "Deployment" || workload.replicas !== 1 || workload.exclusive) return false;
    const claims = pod.claims.map((claim) => `${pod.namespace}/${claim}`);
    if (this.#store.volumes.values().some(({ claim = "", shared }) => !shared && claims.includes(claim))) return false;
    const placesBy = (key: string) => new Set(this.#store.nodes.values().map(({ labels }) => labels[key])).size;
    return !pod.needs.antiAffinity.some(
      ({ selector, topologyKey }) => selector?.every((each) => meets(each, pod.labels)) && placesBy(topologyKey) < 2,
    );
  }

  /** How many of its pods should serve: no more than did at the start. */
  due(team: Team) {
    return Math.min(team.baseline, this.#scaleOf(team));
  }

  /** The budgets over a pod, with figures worked out afresh. */
  budgetsOver(pod: Pod) {
    const ids = [...(this.#budgetsByNamespace.get(pod.namespace) ?? [])];
    const budgets = ids.flatMap((id) => this.#store.budgets.get(id) ?? []).filter((budget) => selects(budget, pod));
    return budgets.map((budget) => {
      const teams = this.#teamsByNamespace.get(pod.namespace)?.filter(({ sample }) => selects(budget, sample)) ?? [];
      const serving = teams.reduce((sum, team) => sum + team.serving.size, 0);
      const total = teams.reduce((sum, team) => sum + (team.sample.owner ? this.#scaleOf(team) : 0), 0);
      const { id, minAvailable, maxUnavailable = 0 } = budget;
      const required = minAvailable === undefined ? total - share(maxUnavailable, total) : share(minAvailable, total);
      return { id, serving, required };
    });
  }

  #scaleOf({ id, sample, pods }: Team) {
    const hasObject = sample.owner?.kind === "Deployment" || sample.owner?.kind === "StatefulSet";
    return hasObject ? (this.#store.workloads.get(id)?.replicas ?? 0) : pods;
  }

  #serves(pod: Pod) {
    return pod.ready && pod.deletionDeadline === undefined && !this.#deadNodes.has(pod.nodeName ?? "");
  }

  #teamOf(pod: Pod) {
    const id = workloadOf(pod);
    const known = this.teams.get(id);
    if (known) return known;
    const team = { id, sample: pod, serving: new Set<string>(), pods: 0, baseline: 0, lowest: 0, shortSince: 0 };
    this.teams.set(id, team);
    const neighbours = this.#teamsByNamespace.get(pod.namespace) ?? [];
    neighbours.push(team);
    this.#teamsByNamespace.set(pod.namespace, neighbours);
    return team;
  }
}
