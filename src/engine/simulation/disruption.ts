import type { DisruptionBudget, Owner, Pod } from "../model/cluster.ts";
import { isHealthy, isLive, podId } from "../model/pods.ts";
import type { EvictionReply } from "../ports.ts";
import { workQueue } from "./virtual-clock.ts";
import type { WorkloadControllers } from "./workload-controllers.ts";
import type { SimulationEnv } from "./store.ts";

const DISRUPTION_TIMEOUT_MS = 120_000;
const ACCEPTED: EvictionReply = { kind: "accepted" };

/** A percentage rounds up for both minAvailable and maxUnavailable, so 25% of 5 pods is 2. */
const scaled = (amount: number | string, total: number): number =>
  typeof amount === "number" ? amount : Math.ceil((parseInt(amount, 10) * total) / 100);

const refusal = (by: "budget" | "overlap" | "webhook", message: string): EvictionReply => ({
  kind: "refused",
  by,
  message,
});

/** The disruption controller and the Eviction API. */
export class DisruptionController {
  /** Each of these admission webhooks returns its reason to deny an eviction, or nothing. */
  readonly webhooks: ((pod: Pod, isDryRun: boolean) => string | undefined)[] = [];
  readonly #env: SimulationEnv;
  readonly #controllers: WorkloadControllers;
  readonly #enqueue: (id: string) => void;
  /** By pod id, the time at which the pod entered `disruptedPods`. */
  readonly #disruptedAt = new Map<string, number>();
  /** The budgets of each pod by UID, which are kept here because the index forgets them once the pod has gone. */
  readonly #budgetIds = new Map<string, string[]>();

  constructor(env: SimulationEnv, controllers: WorkloadControllers) {
    const { clock, store, timing } = env;
    this.#env = env;
    this.#controllers = controllers;
    this.#enqueue = workQueue(
      clock,
      () => timing.budgetLagMs,
      (id) => this.#sync(id),
    );
    store.onPod.push((pod, _previous, removed) => this.#onPod(pod, removed));
    store.onWorkload.push(({ id }) => {
      for (const pod of store.index.replicas.get(id)?.pods ?? []) this.#onPod(pod, false);
    });
    store.onBudget.push((budget, previous) => {
      if (!previous) for (const pod of this.#podsUnder(budget)) this.#onPod(pod, false);
      const isEdited =
        budget.minAvailable !== previous?.minAvailable || budget.maxUnavailable !== previous?.maxUnavailable;
      if (isEdited || !budget.observed) this.#enqueue(budget.id);
    });
  }

  /** Returns the first reason that an admission webhook gives against the pod's eviction. */
  denialOf(pod: Pod, isDryRun: boolean): string | undefined {
    return this.webhooks
      .values()
      .map((webhook) => webhook(pod, isDryRun))
      .find((reason) => reason !== undefined);
  }

  evict(requested: Pod): EvictionReply {
    const { store } = this.#env;
    const pod = this.#podNamedBy(requested);
    if (!pod) return ACCEPTED;
    const denial = this.denialOf(pod, false);
    if (denial !== undefined) return refusal("webhook", `admission webhook denied the request: ${denial}`);
    // The API server decrements the budget before it checks the UID. So a stale eviction of a StatefulSet's pod uses up
    // a disruption for the new pod of that name, and deletes nothing. See Create in
    // https://github.com/kubernetes/kubernetes/blob/master/pkg/registry/core/pod/storage/eviction.go
    const refused = isLive(pod) && pod.phase !== "Pending" ? this.#checkAndDecrementBudget(pod) : undefined;
    if (refused) return refused;
    store.deletePod(requested.uid);
    return ACCEPTED;
  }

  /** An eviction finds its pod by name, which a StatefulSet reuses for the next pod. */
  #podNamedBy({ uid, owner, ordinal, name }: Pod): Pod | undefined {
    const { store } = this.#env;
    const same = store.pods.get(uid);
    if (same || !owner || ordinal === undefined) return same;
    return [...(store.index.replicas.get(owner.id)?.pods ?? [])].find((pod) => pod.name === name);
  }

  #checkAndDecrementBudget(pod: Pod): EvictionReply | undefined {
    const { clock, store } = this.#env;
    // The API server goes by the stored status, which the index may have corrected.
    const [budget, another] = store.index.budgetsOf(pod).map(({ id }) => store.budgets.get(id));
    if (another) return refusal("overlap", "This pod has more than one PodDisruptionBudget.");
    if (!budget) return undefined;
    const { id, healthy, required, allowed } = budget;
    if (!pod.ready && (budget.alwaysAllowsUnhealthy || (healthy >= required && required > 0))) return undefined;
    if (!budget.observed) return refusal("budget", `The disruption budget ${id} is still being processed.`);
    if (allowed <= 0) {
      return refusal("budget", `The disruption budget ${id} needs ${required} healthy pods and has ${healthy}.`);
    }
    this.#disruptedAt.set(podId(pod), clock.now());
    const disrupted = [...budget.disrupted.filter((name) => name !== pod.name), pod.name];
    store.apply({ kind: "budget", object: { ...budget, allowed: allowed - 1, disrupted } });
    this.#enqueue(id);
    return undefined;
  }

  #onPod(pod: Pod, removed: boolean): void {
    const current = this.#env.store.index.budgetsOf(pod).map(({ id }) => id);
    for (const id of current.length > 0 ? current : (this.#budgetIds.get(pod.uid) ?? [])) this.#enqueue(id);
    if (removed) this.#budgetIds.delete(pod.uid);
    else if (current.length > 0) this.#budgetIds.set(pod.uid, current);
    if (removed || !isLive(pod)) this.#disruptedAt.delete(podId(pod));
  }

  #podsUnder({ namespace, selector }: DisruptionBudget): Pod[] {
    return this.#env.store.index.podsMatching([namespace], selector);
  }

  #sync(id: string): void {
    const { clock, store } = this.#env;
    const budget = store.budgets.get(id);
    if (!budget) return;
    const pods = this.#podsUnder(budget);
    const timeLeft = (name: string): number =>
      (this.#disruptedAt.get(`${budget.namespace}/${name}`) ?? -Infinity) + DISRUPTION_TIMEOUT_MS - clock.now();
    const disrupted = budget.disrupted.filter((name) => timeLeft(name) > 0);
    if (disrupted.length > 0)
      clock.scheduleWithFullDelay(Math.min(...disrupted.map(timeLeft)), () => this.#enqueue(id));
    const healthy = pods.filter((pod) => isHealthy(pod) && !disrupted.includes(pod.name)).length;
    const status = this.#statusOf(budget, pods, healthy);
    const isSame = Object.entries(status).every(([key, value]) => budget[key as keyof DisruptionBudget] === value);
    if (isSame && disrupted.length === budget.disrupted.length) return;
    store.apply({ kind: "budget", object: { ...budget, ...status, disrupted } });
  }

  /**
   * A failed sync allows no disruption, and leaves the rest of the status as it was. See failSafe in
   * https://github.com/kubernetes/kubernetes/blob/master/pkg/controller/disruption/disruption.go
   */
  #statusOf(budget: DisruptionBudget, pods: readonly Pod[], healthy: number): Partial<DisruptionBudget> {
    const counts = this.#expectedAndRequired(budget, pods);
    if ("syncError" in counts) return { ...counts, allowed: 0 };
    const allowed = counts.expected > 0 ? Math.max(0, healthy - counts.required) : 0;
    return { ...counts, observed: true, syncError: undefined, allowed, healthy };
  }

  #expectedAndRequired(
    { minAvailable, maxUnavailable, syncError }: DisruptionBudget,
    pods: readonly Pod[],
  ): { expected: number; required: number } | { syncError: string } {
    if (typeof minAvailable === "number") return { expected: pods.length, required: minAvailable };
    const owners = new Map<string, Owner>();
    for (const { owner, releasedFor } of pods) if (owner && releasedFor === undefined) owners.set(owner.id, owner);
    let expected = 0;
    for (const owner of owners.values()) {
      const scale = this.#controllers.scaleOf(owner);
      // Only the budget's last error tells that a custom kind has no scale subresource.
      if (scale === undefined || (owner.kind === "Custom" && syncError !== undefined))
        return { syncError: syncError ?? `${owner.id} does not implement the scale subresource` };
      expected += scale;
    }
    if (minAvailable !== undefined) return { expected, required: scaled(minAvailable, expected) };
    if (maxUnavailable === undefined) return { expected: 0, required: 0 };
    return { expected, required: Math.max(0, expected - scaled(maxUnavailable, expected)) };
  }
}
