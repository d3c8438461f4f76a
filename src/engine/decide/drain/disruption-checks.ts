/** Checks whether a pod's workload and budget can spare it now. The Eviction API has the last word. */
import type { DisruptionBudget, Pod } from "../../model/cluster.ts";
import { isNodePod } from "../../model/node-pods.ts";
import { isHealthy } from "../../model/pods.ts";
import type { PoolContext } from "../pool-context.ts";
import type { EvictionRefusal, Snapshot } from "../snapshot.ts";
import type { EvictionCandidate, WorkloadBacklog } from "./eviction-backlog.ts";
import type { WebhookBackends } from "./webhook-backends.ts";
import type { WorkloadHealth } from "./workload-health.ts";
import type { EvictionBlocker } from "./eviction-blockers.ts";
import type { WorkloadRecovery } from "./workload-recovery.ts";
import {
  awaitsOperator,
  budgetsFor,
  coversOneRole,
  defaultMaxUnavailable,
  isExhausted,
  isOperatorManaged,
} from "./budgets.ts";
import { mayEvictOwnerless } from "./pod-settings.ts";
import { cameDuringDrain } from "./returning-pods.ts";
import { Switchovers } from "./switchovers.ts";
import { backoffMs } from "../../../lib/backoff.ts";

const BUDGET_RETRY_MS = 10_000;
const MAX_BACKOFF_MS = 30_000;
const MAX_RETURNS = 4;
/** A single replica may run this many times over while its successors are scheduled on draining nodes. */
const MAX_RELEASED_PODS = 8;

function awaitRetryDelay(
  { plan }: PoolContext,
  refusal: EvictionRefusal,
  budget: DisruptionBudget | undefined,
): boolean {
  if (refusal.by !== "budget")
    return plan.waitUntil(refusal.at + backoffMs({ firstMs: 500, maxMs: MAX_BACKOFF_MS }, refusal.count));
  return budget?.resourceVersion !== refusal.budgetVersion || plan.waitUntil(refusal.at + BUDGET_RETRY_MS);
}

export class DisruptionChecks {
  readonly #snapshot: Snapshot;
  readonly #health: WorkloadHealth;
  /** These workloads and budgets are short of pods because of the rollout's evictions. */
  readonly #disrupted: Set<string>;
  readonly #webhookBackends: ReadonlySet<string>;
  readonly #switchovers: Switchovers;

  constructor(
    snapshot: Snapshot,
    health: WorkloadHealth,
    { missingPods }: WorkloadRecovery,
    { paced }: WebhookBackends,
  ) {
    const { cluster } = snapshot;
    this.#snapshot = snapshot;
    this.#health = health;
    this.#webhookBackends = paced;
    this.#switchovers = new Switchovers(snapshot);
    this.#disrupted = new Set(missingPods.keys());
    for (const id of missingPods.keys()) {
      const [pod] = cluster.replicas.get(id)?.pods ?? [];
      for (const budget of pod ? cluster.budgetsOf(pod) : []) this.#disrupted.add(budget.id);
    }
  }

  isDisrupted({ replicas }: WorkloadBacklog): boolean {
    return this.#disrupted.has(replicas.id);
  }

  /** Returns the disruptions that the pods' health already allows, and that the budget's status will show shortly. */
  imminentDisruptionsAllowed(budget: DisruptionBudget): number {
    return Math.max(0, this.#health.healthyUnder(budget) - budget.required);
  }

  /** Counts a pod as evicted. */
  recordEviction(pod: Pod, { replicas }: WorkloadBacklog): void {
    this.#health.recordEviction(pod);
    if (!pod.ready) return;
    this.#disrupted.add(replicas.id);
    for (const budget of budgetsFor(this.#snapshot.cluster, pod)) this.#disrupted.add(budget.id);
  }

  /** Returns why no successor may be started for a Deployment's only pod, if none may. */
  releaseBlocker(candidate: EvictionCandidate, queue: WorkloadBacklog): EvictionBlocker | undefined {
    const budgets = budgetsFor(this.#snapshot.cluster, candidate.pod);
    if (budgets.length > 1) return { kind: "overlap", budgets };
    const released = this.#health.released(queue.replicas.id);
    if (released >= MAX_RELEASED_PODS || (released === 0 && this.#keepsReturning(candidate, queue, MAX_RELEASED_PODS)))
      return { kind: "returning" };
    // With two healthy pods, the ReplicaSet is about to delete one, which could be mistaken for the successor.
    return queue.replicas.healthy - released > 1 ? { kind: "turn" } : undefined;
  }

  evictionBlocker(candidate: EvictionCandidate, queue: WorkloadBacklog): EvictionBlocker | undefined {
    const { pod, drain } = candidate;
    const { pool } = drain;
    const budgets = budgetsFor(this.#snapshot.cluster, pod);
    const [budget] = budgets;
    if (!pod.owner && !mayEvictOwnerless(pool.spec.rollout, pod)) return { kind: "ownerless" };
    if (budgets.length > 1) return { kind: "overlap", budgets };
    const repeatBlocker = this.#repeatBlocker(candidate, budget);
    if (repeatBlocker) return repeatBlocker;
    if (!this.#snapshot.expectations.released.has(pod.uid) && this.#keepsReturning(candidate, queue))
      return { kind: "returning" };
    if (this.#switchovers.mayBePromoting(candidate)) return { kind: "switchover" };
    if (!pod.ready)
      return budget && this.#stillCountsAsHealthy(pod, budget) ? { kind: "budgetInUse", budget } : undefined;
    if (budget && this.#health.disruptionsAllowed(budget) <= 0 && !this.#mayProbe(pod, budget, queue))
      return this.#budgetBlocker(pod, budget);
    return this.#maxUnavailableBlocker(candidate, queue, budget) ?? this.#ordinalBlocker(pod, queue);
  }

  exceedsBudget(pod: Pod): boolean {
    return this.jointBudgetBlocker([pod]) !== undefined;
  }

  /** Returns why the budgets cannot spare all of these pods at once. */
  jointBudgetBlocker(pods: readonly Pod[]): EvictionBlocker | undefined {
    const ready = pods.filter((pod) => pod.ready);
    for (const [budget, covered] of Map.groupBy(ready, (pod) => budgetsFor(this.#snapshot.cluster, pod)[0])) {
      const [pod] = covered;
      if (budget && pod && this.#health.disruptionsAllowed(budget) < covered.length)
        return this.#budgetBlocker(pod, budget);
    }
    return undefined;
  }

  /** Returns why an eviction that has been tried is not tried again now. */
  #repeatBlocker({ pod, drain }: EvictionCandidate, budget: DisruptionBudget | undefined): EvictionBlocker | undefined {
    const { pool } = drain;
    // Another eviction would only bring the pod back again. It goes with its server once its budget can spare it.
    if (cameDuringDrain(pod, drain.server.node) && isNodePod(this.#snapshot.cluster, pod))
      return budget && isExhausted(budget) ? { kind: "operatorBudget", budget } : { kind: "returning" };
    const refusal = this.#snapshot.expectations.refusals.get(pod.uid);
    if (refusal && !awaitRetryDelay(pool, refusal, budget)) {
      return refusal.by === "budget" && budget
        ? this.#budgetBlocker(pod, budget)
        : { kind: "refused", message: refusal.message };
    }
    return undefined;
  }

  /** A primary turns unready for its switchover, and the Eviction API lets it go while the budget's status lags. */
  #stillCountsAsHealthy(pod: Pod, budget: DisruptionBudget): boolean {
    const { cluster } = this.#snapshot;
    return awaitsOperator(cluster, pod) && budget.healthy > cluster.healthyUnder(budget);
  }

  #keepsReturning({ pod, drain }: EvictionCandidate, { replicas }: WorkloadBacklog, limit = MAX_RETURNS): boolean {
    const move = this.#snapshot.expectations.moves.get(replicas.id);
    const size = Math.max(1, this.#health.desired(replicas.id));
    return move !== undefined && move.evictions >= size * limit && cameDuringDrain(pod, drain.server.node);
  }

  #budgetBlocker(pod: Pod, budget: DisruptionBudget): EvictionBlocker {
    const { observed, disrupted, healthy, required, expected } = budget;
    if (budget.syncError !== undefined) return { kind: "budgetSpent", budget };
    const isBehind = disrupted.length > 0 || (expected > 0 && healthy > required);
    const isCatchingUp = !observed || isBehind || this.#health.healthyUnder(budget) > healthy;
    if (isCatchingUp || this.#disrupted.has(budget.id)) return { kind: "budgetInUse", budget };
    const isOperators = pod.ready && isExhausted(budget) && isOperatorManaged(this.#snapshot.cluster, pod, budget);
    return { kind: isOperators ? "operatorBudget" : "budgetSpent", budget };
  }

  /**
   * An operator's idle workload gets one eviction despite its budget, since that can start a migration or switchover.
   * It is sent only if the Eviction API will refuse it.
   */
  #mayProbe(pod: Pod, budget: DisruptionBudget, { candidates }: WorkloadBacklog): boolean {
    const { refusals } = this.#snapshot.expectations;
    if (
      !isOperatorManaged(this.#snapshot.cluster, pod, budget) ||
      this.#snapshot.cluster.allowedByStoredStatus(budget) > 0 ||
      this.#budgetBlocker(pod, budget).kind === "budgetInUse"
    )
      return false;
    const shares = ({ pod: other }: EvictionCandidate): boolean =>
      budgetsFor(this.#snapshot.cluster, other)[0]?.id === budget.id;
    // A request that the API server itself has turned away may never have reached the operator.
    const wasProbed = ({ pod: { uid } }: EvictionCandidate): boolean =>
      (refusals.get(uid)?.by ?? "server") !== "server";
    return !candidates.some((candidate) => wasProbed(candidate) && shares(candidate));
  }

  #maxUnavailableBlocker(
    { pod, drain }: EvictionCandidate,
    queue: WorkloadBacklog,
    budget: DisruptionBudget | undefined,
  ): EvictionBlocker | undefined {
    const { operation } = drain.pool;
    const { id } = queue.replicas;
    const [desired, healthy] = [this.#health.desired(id), this.#health.healthy(id)];
    const isDisrupted = this.isDisrupted(queue);
    const blocker: EvictionBlocker = isDisrupted ? { kind: "turn" } : { kind: "workloadUnhealthy", healthy, desired };
    if (isDisrupted && this.#webhookBackends.has(id)) return blocker;
    // A budget that spans several workloads could let one of them go down whole.
    if (desired >= 2 && healthy <= 1 && (!budget || isDisrupted)) return blocker;
    if (budget && !coversOneRole(this.#snapshot.cluster, pod, budget)) return undefined;
    // A workload that was short of pods before the rollout is measured against the best that it has been since.
    const best = Math.max(this.#snapshot.expectations.moves.get(id)?.baseline ?? 0, queue.replicas.healthy);
    const expectedHealthy = Math.min(desired, Math.max(operation.degraded[id] ?? desired, best));
    // Missing pods count toward the quarter that may be unavailable, but one pod may always move. Of 8 replicas, 2 may
    // be unavailable. If 3 were down from the start, the other 5 move one at a time.
    return healthy < expectedHealthy && desired - healthy >= defaultMaxUnavailable(desired) ? blocker : undefined;
  }

  /** A replica whose data goes with its node leaves only while all others are Ready, whatever its budget allows. */
  discardBlocker({ ready }: Pod, queue: WorkloadBacklog): EvictionBlocker | undefined {
    const { id } = queue.replicas;
    const [desired, healthy] = [this.#health.desired(id), this.#health.healthy(id)];
    if (healthy + Number(!ready) >= desired) return undefined;
    const lacksOnlyOurs = this.isDisrupted(queue) && healthy === desired - 1;
    return lacksOnlyOurs ? { kind: "turn" } : { kind: "tooFewCopies", healthy, desired };
  }

  /**
   * An `OrderedReady` StatefulSet recreates a pod only once all lower ordinals are Ready. See `processReplica` in
   * https://github.com/kubernetes/kubernetes/blob/master/pkg/controller/statefulset/stateful_set_control.go
   */
  #ordinalBlocker({ ordinal = 0 }: Pod, queue: WorkloadBacklog): EvictionBlocker | undefined {
    if (!this.#snapshot.cluster.workloads.get(queue.replicas.id)?.ordered) return undefined;
    if (this.isDisrupted(queue)) return { kind: "turn" };
    const below = queue.replicas.pods.values().find((other) => (other.ordinal ?? 0) < ordinal && !isHealthy(other));
    return below && { kind: "ordinal", below };
  }
}
