/** Whether a pod's workload and budget can spare it now. The Eviction API has the last word. */
import type { ClusterView } from "../../model/index/cluster-index.ts";
import type { Budget, Pod } from "../../model/cluster.ts";
import { isHealthy, workloadIdOf } from "../../model/pods.ts";
import type { Pool } from "../pool-context.ts";
import type { Refusal, Snapshot } from "../snapshot.ts";
import type { Entry } from "./eviction-backlog.ts";
import type { Health } from "./workload-health.ts";
import type { Hold } from "./eviction-blockers.ts";
import { paceOf, type Queue } from "./eviction-order.ts";
import type { Recovery } from "./workload-recovery.ts";
import { cameDuringDrain, ignoresCordons, mayLoseOwnerless } from "./drain-rules.ts";

const BUDGET_BACKSTOP_MS = 10_000;
const MAX_BACKOFF_MS = 30_000;
const MAX_RETURNS = 4;

/** An operator may act on a refused eviction, and make room by itself. */
export const isOperated = ({ cluster }: Snapshot, pod: Pod, budget: Budget): boolean =>
  budget.operated || pod.owner?.kind === "Custom" || cluster.workloads.get(pod.owner?.id ?? "")?.operated === true;

/** People write these to mean "never", so no successor is started to get around them. */
export const forbidsEviction = ({ maxUnavailable, minAvailable }: Budget): boolean =>
  maxUnavailable === 0 || maxUnavailable === "0%" || minAvailable === "100%";

/** Kubernetes checks no budget for a Pending pod. */
export const budgetsFor = ({ cluster }: Snapshot, pod: Pod): Budget[] =>
  pod.phase === "Pending" ? [] : cluster.budgetsOf(pod);

/** Its siblings are not Ready, and its budget lets it go all the same. With no budget, it would wait for them. */
export function leavesNoneReady(cluster: ClusterView, pod: Pod): boolean {
  const { healthy = 0, live = 0 } = cluster.replicas.get(workloadIdOf(pod)) ?? {};
  return pod.ready && healthy === 1 && live > 1 && cluster.budgetsOf(pod).some(({ allowed }) => allowed > 0);
}

function mayRetry({ plan }: Pool, refusal: Refusal, budget: Budget | undefined): boolean {
  if (refusal.by !== "budget") return plan.hasCome(refusal.at + Math.min(MAX_BACKOFF_MS, 500 * 2 ** refusal.count));
  return budget?.resourceVersion !== refusal.budgetVersion || plan.hasCome(refusal.at + BUDGET_BACKSTOP_MS);
}

export class Gates {
  readonly #snapshot: Snapshot;
  readonly #health: Health;
  /** Workloads and budgets that have pods on their way, by our doing. */
  readonly #disturbed: Set<string>;

  constructor(snapshot: Snapshot, health: Health, { short }: Recovery) {
    const { cluster } = snapshot;
    this.#snapshot = snapshot;
    this.#health = health;
    this.#disturbed = new Set(short.keys());
    for (const id of short.keys()) {
      const [pod] = cluster.replicas.get(id)?.pods ?? [];
      for (const budget of pod ? cluster.budgetsOf(pod) : []) this.#disturbed.add(budget.id);
    }
  }

  isDisturbed({ replicas }: Queue): boolean {
    return this.#disturbed.has(replicas.id);
  }

  /** Room that the pods already show, and the budget's status will in a moment. */
  imminentRoom(budget: Budget): number {
    return Math.max(0, this.#health.healthyUnder(budget) - budget.required);
  }

  /** Counts a pod as evicted. */
  pass(pod: Pod, { replicas }: Queue): void {
    this.#health.lose(pod);
    if (!pod.ready) return;
    this.#disturbed.add(replicas.id);
    for (const budget of budgetsFor(this.#snapshot, pod)) this.#disturbed.add(budget.id);
  }

  /** Whether a successor may be started for a Deployment's only pod. */
  holdOfRelease(entry: Entry, queue: Queue): Hold | undefined {
    const budgets = budgetsFor(this.#snapshot, entry.pod);
    if (budgets.length > 1) return { kind: "overlap", budgets };
    if (this.#keepsReturning(entry, queue)) return { kind: "returning" };
    // Its ReplicaSet is about to delete one of the two, which might then be taken for the successor.
    return queue.replicas.healthy > 1 ? { kind: "turn" } : undefined;
  }

  holdOf(entry: Entry, queue: Queue): Hold | undefined {
    const { pod, drain } = entry;
    const { pool } = drain;
    const budgets = budgetsFor(this.#snapshot, pod);
    const [budget] = budgets;
    if (!pod.owner && !mayLoseOwnerless(pool.spec.rollout, pod)) return { kind: "ownerless" };
    if (budgets.length > 1) return { kind: "overlap", budgets };
    const refusal = this.#snapshot.traffic.refusals.get(pod.uid);
    if (refusal && !mayRetry(pool, refusal, budget)) {
      return refusal.by === "budget" && budget
        ? this.#lackOfRoom(budget)
        : { kind: "refused", message: refusal.message };
    }
    if (!this.#snapshot.traffic.released.has(pod.uid) && this.#keepsReturning(entry, queue))
      return { kind: "returning" };
    if (!pod.ready) return undefined;
    if (budget && this.#health.roomIn(budget) <= 0 && !this.#mayProbe(pod, budget, queue))
      return this.#lackOfRoom(budget);
    return this.#paceHold(pool, queue, budget) ?? this.#ordinalHold(pod, queue);
  }

  #keepsReturning({ pod, drain }: Entry, { replicas }: Queue): boolean {
    const move = this.#snapshot.traffic.moves.get(replicas.id);
    const size = Math.max(1, this.#health.desired(replicas.id));
    const mayReturn = ignoresCordons(pod) || cameDuringDrain(pod, drain.server.node);
    return move !== undefined && move.evictions >= size * MAX_RETURNS && mayReturn;
  }

  #lackOfRoom(budget: Budget): Hold {
    const { observed, disrupted, healthy, required, expected } = budget;
    const isBehind = disrupted.length > 0 || (expected > 0 && healthy > required);
    const isCatchingUp = !observed || isBehind || this.#health.healthyUnder(budget) > healthy;
    return { kind: isCatchingUp || this.#disturbed.has(budget.id) ? "budgetInUse" : "budgetSpent", budget };
  }

  /** One eviction for a workload at rest, which is what starts a migration or a switchover. */
  #mayProbe(pod: Pod, budget: Budget, { entries }: Queue): boolean {
    const { refusals } = this.#snapshot.traffic;
    if (!isOperated(this.#snapshot, pod, budget) || this.#lackOfRoom(budget).kind !== "budgetSpent") return false;
    const shares = ({ pod: other }: Entry): boolean => budgetsFor(this.#snapshot, other)[0]?.id === budget.id;
    return !entries.some((entry) => refusals.has(entry.pod.uid) && shares(entry));
  }

  #paceHold({ operation }: Pool, queue: Queue, budget: Budget | undefined): Hold | undefined {
    const { id } = queue.replicas;
    const [desired, healthy] = [this.#health.desired(id), this.#health.healthy(id)];
    const isDisturbed = this.isDisturbed(queue);
    const hold: Hold = isDisturbed ? { kind: "turn" } : { kind: "unwell", healthy, desired };
    // A budget that spans several workloads could let one of them go down whole.
    if (desired >= 2 && healthy <= 1 && (!budget || isDisturbed)) return hold;
    if (budget) return undefined;
    // One that was short before we began is paced from the best that it has been since.
    const best = Math.max(this.#snapshot.traffic.moves.get(id)?.baseline ?? 0, queue.replicas.healthy);
    const norm = Math.min(desired, Math.max(operation.degraded[id] ?? desired, best));
    // The pods that it lacks use up its quarter, but one may always move.
    return healthy < norm && desired - healthy >= paceOf(desired) ? hold : undefined;
  }

  /** A replica whose data goes with its node leaves only while all others are Ready, whatever its budget allows. */
  holdOfDiscard({ ready }: Pod, queue: Queue): Hold | undefined {
    const { id } = queue.replicas;
    const [desired, healthy] = [this.#health.desired(id), this.#health.healthy(id)];
    if (healthy + Number(!ready) >= desired) return undefined;
    const lacksOnlyOurs = this.isDisturbed(queue) && healthy === desired - 1;
    return lacksOnlyOurs ? { kind: "turn" } : { kind: "tooFewCopies", healthy, desired };
  }

  /** `OrderedReady` recreates a pod only once all below it are Ready. */
  #ordinalHold({ ordinal = 0 }: Pod, queue: Queue): Hold | undefined {
    if (!this.#snapshot.cluster.workloads.get(queue.replicas.id)?.ordered) return undefined;
    if (this.isDisturbed(queue)) return { kind: "turn" };
    const below = queue.replicas.pods.values().find((other) => (other.ordinal ?? 0) < ordinal && !isHealthy(other));
    return below && { kind: "ordinal", below };
  }
}
