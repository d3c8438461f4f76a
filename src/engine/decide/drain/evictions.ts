/** Picks the pods that leave now. */
import { asApplyGoal } from "../../goal.ts";
import type { Pod, Workload } from "../../model/cluster.ts";
import { needsPlace } from "../../model/node-pods.ts";
import { isHealthy, podId } from "../../model/pods.ts";
import type { PoolContext } from "../pool-context.ts";
import type { Snapshot } from "../snapshot.ts";
import type { EvictionBacklog, NodeDrain, EvictionCandidate } from "./eviction-backlog.ts";
import type { PoolDrainState } from "./pool-drain-state.ts";
import { budgetsFor, forbidsEviction } from "./budgets.ts";
import { DataChecks, discardsData, keptDataBlocker } from "./data-checks.ts";
import type { DisruptionChecks } from "./disruption-checks.ts";
import type { WebhookBackends } from "./webhook-backends.ts";
import type { WorkloadHealth } from "./workload-health.ts";
import { comesInItsTurn, type EvictionBlocker } from "./eviction-blockers.ts";
import { FinishingDrains } from "./finishing-drains.ts";
import type { Placements } from "./placements.ts";
import { prioritize, type EvictionQueue } from "./eviction-order.ts";
import type { WorkloadRecovery } from "./workload-recovery.ts";
import type { ScarceRoom } from "./scarce-room.ts";
import { releasePod, surgedSingleton } from "./singleton-surge.ts";
import type { NodeSets } from "./node-sets.ts";
import { hasReturned, ignoresCordons } from "./returning-pods.ts";
import { holdsVolumeOfMovedPod } from "./shared-volumes.ts";
import { awaitPodSoak, awaitNodeSoak, slowStartStageOf, windowSizeFor, type SlowStartWindow } from "./slow-start.ts";

/** More pods than this would only queue in the scheduler, while the rollout's view of free capacity grows stale. */
const MAX_UNBOUND = 500;

const MAX_YIELD_MS = 250;

export interface EvictionContext {
  readonly snapshot: Snapshot;
  readonly nodeSets: NodeSets;
  readonly health: WorkloadHealth;
  readonly recovery: WorkloadRecovery;
  readonly webhookBackends: WebhookBackends;
  readonly disruptionChecks: DisruptionChecks;
  readonly placements: Placements;
  readonly windows: ReadonlyMap<PoolContext, SlowStartWindow>;
  readonly poolStates: ReadonlyMap<PoolContext, PoolDrainState>;
  readonly taintsAreSoft: boolean;
}

export interface RoomClaims {
  readonly scarceRoom: ScarceRoom;
  readonly finishing: FinishingDrains;
}

export function evict({ plan, snapshot }: PoolContext, pod: Pod): void {
  const [budget] = budgetsFor(snapshot.cluster, pod);
  plan.act({ kind: "evict", key: `pod ${pod.uid}`, description: `evicting pod ${podId(pod)}`, pod, budget });
}

export function deletePod({ plan }: PoolContext, pod: Pod): void {
  plan.act({ kind: "deletePod", key: `pod ${pod.uid}`, description: `deleting pod ${podId(pod)}`, pod });
}

type PlannerContext = EvictionContext & RoomClaims & { readonly dataChecks: DataChecks };

type QueuedPod = readonly [EvictionCandidate, EvictionQueue];

/** These protect a workload's other pods, and one of those may be waiting for the volume. */
const WORKLOAD_PACING = new Set<EvictionBlocker["kind"]>(["turn", "workloadUnhealthy", "ordinal"]);

class EvictionPlanner {
  readonly #context: PlannerContext;
  /** Holds the one drain of each pool whose pods may move to other old nodes. */
  readonly #firstDrainByPool = new Map<PoolContext, NodeDrain>();
  readonly #podsSharingVolumes = new Map<Pod, QueuedPod>();
  #movesStarted = 0;
  #queuesPlanned = 0;
  /** Other evictions hold back, because a webhook's only pod is leaving or the slowest workload is about to move. */
  #isYielding = false;
  /** A pod whose move harms nobody will go in a moment. */
  #hasHarmlessCanary = false;

  constructor(context: PlannerContext, { drains }: EvictionBacklog, queues: readonly EvictionQueue[]) {
    this.#context = context;
    for (const drain of drains.toReversed()) {
      if (drain.pods.length > 0 && !drain.stalled) this.#firstDrainByPool.set(drain.pool, drain);
    }
    for (const queue of queues) {
      for (const candidate of queue.candidates)
        if (candidate.leavesWith.length > 0) this.#podsSharingVolumes.set(candidate.pod, [candidate, queue]);
    }
  }

  /** A pod that holds the volume of a moved pod waits for no turn, since that pod cannot get Ready before it goes. */
  freeAwaitedVolumes(queue: EvictionQueue): void {
    const { disruptionChecks } = this.#context;
    for (const candidate of queue.candidates) {
      if (!holdsVolumeOfMovedPod(candidate.drain.pool, candidate.pod)) continue;
      if (this.#context.dataChecks.evictionBlocker(candidate, queue)) continue;
      const blocker = disruptionChecks.evictionBlocker(candidate, queue);
      if (!blocker || WORKLOAD_PACING.has(blocker.kind)) this.#startEviction(candidate, queue);
    }
  }

  planQueue(queue: EvictionQueue): void {
    this.#queuesPlanned++;
    let queueBlocker: EvictionBlocker | undefined;
    for (const candidate of queue.candidates) {
      if (this.#context.health.isEvicted(candidate.pod)) continue;
      const blocker = queueBlocker ?? this.#planPod(candidate, queue);
      if (!blocker) continue;
      candidate.drain.block(candidate.pod, blocker);
      if (comesInItsTurn(blocker)) this.#context.scarceRoom.keepFor(candidate.pod);
      if (!queueBlocker) this.#reserveWindowFor(candidate, blocker);
      this.#hasHarmlessCanary ||= queue.risk < 1 && blocker.kind === "budgetInUse";
      // An operator that refuses an eviction may be restarting that pod itself, and no budget would pace the others.
      const blocksQueue =
        blocker.kind === "refused" && budgetsFor(this.#context.snapshot.cluster, candidate.pod).length === 0;
      if (blocksQueue || comesInItsTurn(blocker)) queueBlocker = blocker;
    }
  }

  /**
   * Reserves room in the slow-start window for a budget whose status is about to allow evictions. Otherwise quicker
   * workloads would take that room from the slowest one.
   */
  #reserveWindowFor({ drain: { pool } }: EvictionCandidate, blocker: EvictionBlocker): void {
    const room =
      blocker.kind === "budgetInUse" ? this.#context.disruptionChecks.imminentDisruptionsAllowed(blocker.budget) : 0;
    const window = this.#context.windows.get(pool);
    if (window) window.used += room;
    if (room > 0 && this.#queuesPlanned === 1) this.#isYielding = !pool.plan.runTimer("longest chain", MAX_YIELD_MS);
  }

  #planPod(candidate: EvictionCandidate, queue: EvictionQueue): EvictionBlocker | undefined {
    const { pod, drain } = candidate;
    const { pool } = drain;
    const dataBlocker = keptDataBlocker(candidate);
    if (dataBlocker) return dataBlocker;
    if (this.#isOursToDelete(candidate, queue)) {
      deletePod(pool, pod);
      return undefined;
    }
    if (this.#context.snapshot.expectations.released.has(pod.uid)) return this.#evictReleased(candidate, queue);
    if (this.#context.poolStates.get(pool)?.gate === "canary" && this.#context.windows.get(pool)?.healthyPods)
      return { kind: "last" };
    if (this.#waitForSingletonStart(candidate, queue)) return { kind: "turn" };
    const singleton = this.#singletonOf(candidate);
    return singleton ? this.#release(candidate, queue, singleton) : this.#evict(candidate, queue);
  }

  /**
   * A starting single replica could be Ready by the time its eviction arrives, so it starts and then gets a successor.
   */
  #waitForSingletonStart({ pod, drain: { pool, server } }: EvictionCandidate, { replicas }: EvictionQueue): boolean {
    const { cluster, expectations } = this.#context.snapshot;
    const { rollout } = pool.spec;
    const isOnlyPod = replicas.live - this.#context.health.released(replicas.id) <= 1;
    if (pod.ready || !isOnlyPod || !server.established || !server.node.ready) return false;
    if (expectations.history.podFailures.has(pod.uid) || !surgedSingleton(cluster, rollout, pod)) return false;
    return !pool.plan.waitUntil(pod.createdAt + rollout.readyTimeout);
  }

  /** Returns the pod's Deployment if a successor is to be started before the pod is evicted. */
  #singletonOf({ pod, drain: { pool } }: EvictionCandidate): Workload | undefined {
    const { snapshot, placements } = this.#context;
    if (!pod.ready || budgetsFor(snapshot.cluster, pod).some(forbidsEviction)) return undefined;
    if (placements.isExpendable(pod) && !placements.fits(pod)) return undefined;
    return surgedSingleton(snapshot.cluster, pool.spec.rollout, pod);
  }

  #release(candidate: EvictionCandidate, queue: EvictionQueue, singleton: Workload): EvictionBlocker | undefined {
    const blocker =
      this.#context.disruptionChecks.releaseBlocker(candidate, queue) ??
      this.#slowStartBlocker(candidate, queue) ??
      this.#schedulingBlocker(candidate);
    if (blocker) return blocker;
    this.#count(candidate, "successor");
    releasePod(candidate.drain.pool, candidate.pod, singleton);
    return undefined;
  }

  /** A released pod needs no scheduling or slow-start check, because its successor has passed both. */
  #evictReleased(candidate: EvictionCandidate, queue: EvictionQueue): EvictionBlocker | undefined {
    const { pod, drain } = candidate;
    const blocker =
      this.#replacementBlocker(candidate, queue) ?? this.#context.disruptionChecks.evictionBlocker(candidate, queue);
    if (blocker) return blocker;
    drain.block(pod, { kind: "terminating" });
    this.#context.disruptionChecks.recordEviction(pod, queue);
    evict(drain.pool, pod);
    return undefined;
  }

  #evict(candidate: EvictionCandidate, queue: EvictionQueue): EvictionBlocker | undefined {
    const others = candidate.leavesWith
      .map((pod) => this.#podsSharingVolumes.get(pod))
      .filter((each) => each !== undefined);
    const isDisruptive = discardsData(candidate) || queue.risk >= 2 || others.length > 0;
    const blocker =
      this.#safetyBlocker(candidate, queue) ??
      this.#sharedVolumeBlocker(candidate, others) ??
      this.#orderBlocker(candidate, queue) ??
      this.#slowStartBlocker(candidate, queue) ??
      (isDisruptive ? this.#disruptiveMoveBlocker(candidate) : undefined) ??
      this.#schedulingBlocker(candidate) ??
      this.#jointSchedulingBlocker(others.map(([other]) => other));
    if (blocker) return blocker;
    // An eviction that only prompts an operator will be refused, so the others stay until the pod has really left.
    const followers = others.length > 0 && this.#context.disruptionChecks.exceedsBudget(candidate.pod) ? [] : others;
    this.#startEviction(candidate, queue);
    for (const other of followers) this.#startEviction(...other);
    return undefined;
  }

  #startEviction(candidate: EvictionCandidate, queue: EvictionQueue): void {
    const { disruptionChecks, webhookBackends } = this.#context;
    const { pod, drain } = candidate;
    this.#count(candidate, "terminating");
    this.#isYielding ||= webhookBackends.singleReplica.has(queue.replicas.id);
    this.#context.dataChecks.recordEviction(candidate);
    disruptionChecks.recordEviction(pod, queue);
    evict(drain.pool, pod);
  }

  /** Returns why the pod's data, workload or budget cannot spare it. */
  #safetyBlocker(candidate: EvictionCandidate, queue: EvictionQueue): EvictionBlocker | undefined {
    return (
      this.#context.dataChecks.evictionBlocker(candidate, queue) ??
      this.#context.disruptionChecks.evictionBlocker(candidate, queue)
    );
  }

  #sharedVolumeBlocker(
    { pod, leavesWith }: EvictionCandidate,
    others: readonly QueuedPod[],
  ): EvictionBlocker | undefined {
    if (others.length === 0) return undefined;
    if (others.some((other) => this.#safetyBlocker(...other) ?? this.#orderBlocker(...other))) return { kind: "last" };
    const { disruptionChecks } = this.#context;
    return disruptionChecks.exceedsBudget(pod) ? undefined : disruptionChecks.jointBudgetBlocker([pod, ...leavesWith]);
  }

  /** A pod may fit only once the pod that it requires has its place, so the ones that fit go first. */
  #jointSchedulingBlocker(candidates: readonly EvictionCandidate[]): EvictionBlocker | undefined {
    const next = candidates.find(({ pod }) => this.#context.placements.fits(pod)) ?? candidates[0];
    if (!next) return undefined;
    const blocker = this.#schedulingBlocker(next);
    if (!blocker) return this.#jointSchedulingBlocker(candidates.filter((other) => other !== next));
    next.drain.block(next.pod, blocker);
    return { kind: "last" };
  }

  #count({ pod, drain }: EvictionCandidate, next: "successor" | "terminating"): void {
    const window = pod.ready ? this.#context.windows.get(drain.pool) : undefined;
    if (window) window.used++;
    this.#movesStarted++;
    drain.block(pod, { kind: next });
  }

  /** The released pod stays through its successor's `canarySoak`, so that an image that fails late takes nothing down. */
  #replacementBlocker(
    { pod, drain: { pool } }: EvictionCandidate,
    { replicas }: EvictionQueue,
  ): EvictionBlocker | undefined {
    const { snapshot, nodeSets, windows, health } = this.#context;
    if (!pod.ready || !snapshot.cluster.workloads.get(replicas.id)?.replicas) return undefined;
    const successors = [...replicas.pods].filter(
      (other) => isHealthy(other) && !health.isEvicted(other) && !snapshot.expectations.released.has(other.uid),
    );
    if (successors.length === 0) return health.queued(replicas.id) > 0 ? undefined : { kind: "successor" };
    // A successor on a draining node is released in its turn. The pods that stay there make that node less attractive.
    if (successors.every((other) => hasReturned(snapshot.cluster, other))) return { kind: "last" };
    const awaitSuccessorSoak = (other: Pod): boolean =>
      !nodeSets.added.has(other.nodeName ?? "") || awaitPodSoak(pool, other);
    return !windows.has(pool) || successors.some(awaitSuccessorSoak) ? undefined : { kind: "canarySoak" };
  }

  /** A move that takes a workload down, or gives its data up, comes only after the image has proved itself. */
  #disruptiveMoveBlocker({ pod, drain: { pool } }: EvictionCandidate): EvictionBlocker | undefined {
    if (!pod.ready || this.#context.windows.get(pool)?.healthyPods !== 0) return undefined;
    if (this.#hasHarmlessCanary) return { kind: "slowStart" };
    return awaitNodeSoak(pool) ? undefined : { kind: "canarySoak" };
  }

  /** The rollout moved this pod to a new node that is now given up. It never got Ready, yet its budget protects it. */
  #isOursToDelete({ pod, drain }: EvictionCandidate, { replicas }: EvictionQueue): boolean {
    const { refusals, moves } = this.#context.snapshot.expectations;
    const isOurs = !drain.server.established && moves.has(replicas.id);
    return isOurs && !pod.ready && refusals.get(pod.uid)?.by === "budget";
  }

  #orderBlocker({ pod }: EvictionCandidate, queue: EvictionQueue): EvictionBlocker | undefined {
    const { webhookBackends, recovery, snapshot, poolStates } = this.#context;
    const { id } = queue.replicas;
    if (webhookBackends.singleReplica.has(id) && pod.ready) {
      const isNothingMoving =
        this.#movesStarted === 0 && recovery.missingPods.size === 0 && snapshot.expectations.evicted.size === 0;
      if (!isNothingMoving) return { kind: "last" };
    }
    if (!ignoresCordons(pod)) return undefined;
    // The scheduler would pick the empty node that is being removed.
    return poolStates.keys().some(({ membership }) => membership.removing.length > 0) ? { kind: "last" } : undefined;
  }

  #slowStartBlocker({ pod, drain: { pool } }: EvictionCandidate, queue: EvictionQueue): EvictionBlocker | undefined {
    const { windows, disruptionChecks, placements, snapshot, nodeSets } = this.#context;
    if (
      this.#isYielding ||
      this.#movesStarted + placements.unbound + snapshot.expectations.evicted.size >= MAX_UNBOUND
    ) {
      return { kind: "slowStart" };
    }
    const window = windows.get(pool);
    if (!window || !pod.ready) return undefined;
    // A sibling that fits nowhere will widen no window, and may need this pod's node to be emptied.
    if (placements.unschedulableWorkloads.has(queue.replicas.id) && !placements.fits(pod)) return undefined;
    if (window.canary) return { kind: "canarySoak" };
    if (window.used >= windowSizeFor(window.healthyPods)) return { kind: "slowStart" };
    // Each workload moves one pod first, because an image can break one workload and spare the rest.
    if (!snapshot.expectations.moves.has(queue.replicas.id) && !disruptionChecks.isDisrupted(queue)) return undefined;
    const ahead = () => queue.replicas.pods.values().filter(({ nodeName = "" }) => nodeSets.added.has(nodeName));
    if (ahead().some((other) => awaitPodSoak(pool, other))) return undefined;
    if (ahead().some(isHealthy)) return { kind: "canarySoak" };
    return disruptionChecks.isDisrupted(queue) ? { kind: "turn" } : undefined;
  }

  #schedulingBlocker({ pod, drain }: EvictionCandidate): EvictionBlocker | undefined {
    const { placements, finishing, scarceRoom, snapshot } = this.#context;
    if (!needsPlace(snapshot.cluster, pod)) return undefined;
    if (finishing.mustWaitForOthers(drain))
      return { kind: "unschedulable", capacityComing: true, explain: () => "other nodes drain first" };
    if (scarceRoom.isEndangeredBy(pod) && placements.fits(pod)) return { kind: "last" };
    const blocker = placements.reserve(pod) ? undefined : this.#noRoomBlocker(pod, drain);
    if (!blocker) scarceRoom.recordMove(pod);
    return blocker;
  }

  /** A pod that fits on no staying node may still go if it is expendable, or as a last resort to another old node. */
  #noRoomBlocker(pod: Pod, drain: NodeDrain): EvictionBlocker | undefined {
    const { placements, poolStates, taintsAreSoft, finishing } = this.#context;
    const { pool } = drain;
    const gainsByIt = pool.bounds.unrequested > 0 || (asApplyGoal(pool.plan.state.goal)?.avoid ?? []).length > 0;
    const capacityComing = poolStates.get(pool)?.capacityComing === true || finishing.bringsRoomFor(drain);
    if (!capacityComing && placements.isExpendable(pod)) return undefined;
    const mayUseOldNode = gainsByIt && !capacityComing && this.#firstDrainByPool.get(pool) === drain;
    if (mayUseOldNode && placements.reserveOnOldNode(pod)) return taintsAreSoft ? undefined : { kind: "slowStart" };
    drain.unschedulable.push(pod);
    return { kind: "unschedulable", capacityComing, explain: () => placements.explain(pod, { mayUseOldNode }) };
  }
}

/** Returns how the room was shared out, for the steps that follow. */
export function planEvictions(context: EvictionContext, backlog: EvictionBacklog): RoomClaims {
  const { snapshot, nodeSets, windows, webhookBackends, placements } = context;
  const stage = slowStartStageOf(windows.values());
  const queues = prioritize({ cluster: snapshot.cluster, leaving: nodeSets.leaving }, backlog.queues, stage);
  // The canary waits for no other pod, since they all wait for it.
  const competing = stage === "canary" ? [] : queues;
  const scarceRoom = placements.scarceRoomFor(competing.flatMap(({ candidates }) => candidates.map(({ pod }) => pod)));
  const dataChecks = new DataChecks(snapshot, context.recovery, context.disruptionChecks);
  const finishing = new FinishingDrains(
    { ...context, dataChecks },
    stage === "canary" ? [] : backlog.drains,
    competing,
  );
  const planner = new EvictionPlanner({ ...context, dataChecks, scarceRoom, finishing }, backlog, queues);
  const shortOfRoom = scarceRoom.workloadIds.flatMap((id) => queues.find(({ replicas }) => replicas.id === id) ?? []);
  const inOrder = [...new Set([...(stage === "wide" ? shortOfRoom : []), ...queues])];
  const isSingleReplicaWebhook = ({ replicas }: EvictionQueue): boolean =>
    webhookBackends.singleReplica.has(replicas.id);
  for (const queue of inOrder) planner.freeAwaitedVolumes(queue);
  for (const queue of inOrder) if (!isSingleReplicaWebhook(queue)) planner.planQueue(queue);
  for (const queue of inOrder) if (isSingleReplicaWebhook(queue)) planner.planQueue(queue);
  return { scarceRoom, finishing };
}
