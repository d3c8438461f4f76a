/** The reconcile loop observes the cluster and the cloud, decides, acts and reports. */
import { decide } from "../decide/decide.ts";
import type { ReconcilePlan } from "../decide/reconcile-plan.ts";
import { progressOf, waitingProgress } from "../decide/progress.ts";
import { formatDuration } from "../../lib/text.ts";
import {
  type FieldError,
  isTransient,
  type Problem,
  problemOf,
  transientError,
  RolloutError,
} from "../../lib/errors.ts";
import { type Outcome, type Progress, asApplyGoal } from "../goal.ts";
import { ClusterIndex } from "../model/index/cluster-index.ts";
import { type Journal, parseJournals, serializeJournal } from "../journal.ts";
import type { CloudView } from "../model/cloud.ts";
import type { ClusterChange, Node, Pod } from "../model/cluster.ts";
import { controllerFieldErrors, needsControllerCheck } from "../model/parking.ts";
import type { ControlCommand, Ports, EventRecorder } from "../ports.ts";
import type { ActiveRollout } from "./active-rollout.ts";
import { CloudPoller } from "./cloud-poller.ts";
import { ActionDispatcher } from "./action-dispatcher.ts";
import { EtcdPoller } from "./etcd-poller.ts";
import { ReconcileTrigger } from "./reconcile-trigger.ts";
import { BackgroundSimulations, type Simulate } from "./background-simulations.ts";
import { ExpectationsTracker } from "./expectations.ts";
import { QueuedEvictions } from "./queued-evictions.ts";

/**
 * Bursts of events share one decision. Each decision visits every node of the rolling pools, so the gap grows with the
 * cluster, which keeps the loop's share of a CPU the same at any size. It is 100 ms with 2,000 nodes or 30,000 pods.
 */
const MIN_GAP_MS = 5;
const NODES_PER_MS_OF_GAP = 20;
const PODS_PER_MS_OF_GAP = 300;
const MAX_DISCONNECTED_MS = 15 * 60_000;
const JOURNAL_RETRY_MS = 2000;

export interface ReconcileLoopOptions {
  readonly ports: Ports;
  readonly clusterName: string;
  readonly rollouts: ReadonlySet<ActiveRollout>;
  readonly signal: AbortSignal;
  /** The least time between decisions. */
  readonly tickMs?: number | undefined;
  readonly simulate?: Simulate | undefined;
  readonly onOutcome: (rollout: ActiveRollout, outcome: Outcome) => void;
  readonly onFatal: (error: unknown) => void;
}

export class ReconcileLoop {
  readonly #options: ReconcileLoopOptions;
  readonly #index = new ClusterIndex();
  readonly #expectations = new ExpectationsTracker(this.#index);
  readonly #queuedEvictions = new QueuedEvictions(this.#index);
  readonly #cloud: CloudPoller;
  readonly #etcd: EtcdPoller;
  readonly #dispatcher: ActionDispatcher;
  readonly #trigger: ReconcileTrigger;
  readonly #simulations: BackgroundSimulations | undefined;
  readonly #eventRecorders: readonly EventRecorder[];
  #journals = new Map<string, Journal>();
  #commands: ReadonlyMap<string, ControlCommand> = new Map();
  #latestDecision: Promise<unknown> | undefined;
  #apiVersion = "";
  #taintsRelaxedAtCount: number | undefined;
  #watchError: Problem | undefined;
  #disconnectedSince: number | undefined;

  constructor(options: ReconcileLoopOptions) {
    const { ports, clusterName, rollouts, simulate, signal, onFatal } = options;
    const index = this.#index;
    const wake = (): void => this.wake();
    const requireLock = (): void => this.#requireLock();
    this.#options = options;
    this.#simulations = simulate && new BackgroundSimulations({ simulate, rollouts, clock: ports.clock, signal });
    this.#eventRecorders = ports.eventRecorders ?? [];
    const onChange = (view: CloudView | undefined): void => {
      if (view) for (const recorder of this.#eventRecorders) recorder.onCloudView?.(view);
      this.wake();
    };
    this.#cloud = new CloudPoller({ ...ports, cluster: index, signal, tickMs: options.tickMs, onChange, onFatal });
    const cloud = this.#cloud;
    this.#etcd = new EtcdPoller({
      port: ports.etcd,
      clock: ports.clock,
      signal,
      tickMs: options.tickMs,
      onChange: wake,
      onFatal,
      goals: () => [...options.rollouts].map(({ goal }) => goal),
      nodesOf: (pool) => this.#nodesOf(pool),
    });
    this.#dispatcher = new ActionDispatcher({
      ports,
      index,
      expectations: this.#expectations,
      queuedEvictions: this.#queuedEvictions,
      clusterName,
      requireLock,
      cloud,
      etcd: this.#etcd,
      signal,
      onActionDone: wake,
      onFatal,
    });
    const gapMs = (): number =>
      Math.max(
        options.tickMs ?? MIN_GAP_MS,
        index.nodes.size / NODES_PER_MS_OF_GAP,
        index.pods.size / PODS_PER_MS_OF_GAP,
      );
    this.#trigger = new ReconcileTrigger({
      clock: ports.clock,
      signal,
      minIntervalMs: gapMs,
      reconcile: () => this.#reconcile(),
      onFatal,
    });
  }

  async start(): Promise<void> {
    const { ports, rollouts } = this.#options;
    const onWait = (message: string): void =>
      rollouts.forEach((rollout) => rollout.reportProgress(waitingProgress("LockHeld", message)));
    const onHealth = (connectionError: string | undefined): void => {
      this.#watchError =
        connectionError === undefined ? undefined : { reason: "KubernetesUnreachable", message: connectionError };
      this.wake();
    };
    await ports.lock.acquire({ onWait, onChange: () => this.wake() });
    // Everything is read under the lock, because the previous runner may have changed it.
    const [texts, version] = await Promise.all([
      ports.journal.readAll(),
      ports.cluster.version(),
      ports.cluster.watch((change) => this.#observe(change), onHealth),
      ports.control?.watch((commands) => {
        this.#commands = commands;
        this.wake();
      }),
    ]);
    this.#journals = parseJournals(texts);
    this.#apiVersion = version;
    for (const recorder of this.#eventRecorders) recorder.onStart?.(this.#index);
    await this.#cloud.refresh();
    this.#trigger.start();
  }

  wake(): void {
    this.#trigger.wake();
  }

  /** Resolves once nothing more is written for a pool that has been taken out of `rollouts`. */
  async waitUntilIdle(rollout: ActiveRollout): Promise<void> {
    await Promise.allSettled([this.#latestDecision]);
    await Promise.all(rollout.runningActions);
  }

  notePodReturned(pod: Pod): void {
    this.#expectations.undoRelease(pod);
  }

  #nodesOf(pool: string): Node[] {
    const own = this.#journals.get(pool)?.generations.map(({ group }) => group) ?? [];
    return [...(this.#cloud.view?.groups.values() ?? [])]
      .filter(({ name, madeFor }) => madeFor === pool || own.includes(name))
      .flatMap(({ members }) => members.flatMap(({ id }) => this.#index.nodeOfServer(id) ?? []));
  }

  #observe(change: ClusterChange): void {
    const isNewNode =
      change.kind === "node" && this.#index.nodes.get(change.object.name)?.serverId !== change.object.serverId;
    const wentDown = change.kind === "node" && !change.object.ready && this.#index.nodes.get(change.object.name)?.ready;
    const isNewPod = change.kind === "pod" && !this.#index.pods.has(change.object.uid);
    const now = this.#options.ports.clock.now();
    if (change.kind === "pod") this.#applyPodChange(change, now);
    else this.#index.apply(change);
    this.#simulations?.observe(change);
    for (const { timings } of this.#options.rollouts) timings.observe(change, isNewPod, now);
    for (const recorder of this.#eventRecorders) recorder.onClusterChange?.(change, this.#index);
    if (isNewNode || wentDown) this.#onNodeJoinedOrDown();
    this.wake();
  }

  #onNodeJoinedOrDown(): void {
    if (!this.#cloud.view) return;
    this.#queuedEvictions.observeNodes(this.#cloud.view);
    void this.#cloud.refresh();
  }

  #applyPodChange(change: ClusterChange & { kind: "pod" }, now: number): void {
    const [pod, isGone] = [change.object, change.removed === true];
    if (!this.#expectations.evicted.has(pod.uid)) this.#queuedEvictions.observePod(pod, isGone);
    this.#index.apply(change);
    this.#expectations.observe(pod, isGone, now);
  }

  /** Returns the time at which the next reconcile is due. */
  async #reconcile(): Promise<number> {
    const connectionError = this.#connectionError();
    if (!connectionError && this.#cloud.view) return (this.#latestDecision = this.#decideAndAct(this.#cloud.view));
    return this.#waitForConnection(
      connectionError ?? { reason: "CloudUnreachable", message: "the cloud has not been read yet" },
    );
  }

  #connectionError(): Problem | undefined {
    const state = this.#options.ports.lock.state();
    if (state === "lost")
      throw new RolloutError("LockLost", "Another runner has taken over this cluster's lock, so this one has stopped.");
    return state === "paused"
      ? { reason: "LockLost", message: "the lock cannot be renewed" }
      : (this.#watchError ?? this.#cloud.error);
  }

  #requireLock(): void {
    this.#options.signal.throwIfAborted();
    if (this.#options.ports.lock.state() !== "held") throw transientError("LockLost", "The lock is not held.");
  }

  /** The loop decides nothing on a view that may be stale, and time without contact counts toward no timeout. */
  #waitForConnection({ reason, message }: Problem): number {
    const now = this.#options.ports.clock.now();
    this.#disconnectedSince ??= now;
    if (now - this.#disconnectedSince >= MAX_DISCONNECTED_MS) {
      throw new RolloutError(
        reason,
        `Gave up after ${formatDuration(MAX_DISCONNECTED_MS)} without contact: ${message}`,
        { next: "rerun" },
      );
    }
    for (const rollout of this.#options.rollouts) {
      const waiting = waitingProgress(reason, `contact to return: ${message}`);
      const { waitingFor, waitReasons } = waiting;
      this.#reportProgress(rollout, { ...waiting, ...rollout.lastProgress, waitingFor, waitReasons });
      rollout.waitingSince.clear();
    }
    return this.#disconnectedSince + MAX_DISCONNECTED_MS;
  }

  /** Returns the time at which the next decision is due. */
  async #decideAndAct(cloud: CloudView): Promise<number> {
    const now = this.#options.ports.clock.now();
    const rollouts = [...this.#options.rollouts];
    const journals = this.#journals;
    this.#expectations.prune();
    this.#queuedEvictions.observeNodes(cloud);
    this.#etcd.ensurePolling();
    this.#simulations?.start({ now, cloud, journals, apiVersion: this.#apiVersion });
    const decision = decide({
      now,
      cluster: this.#index,
      cloud,
      journals,
      rollouts,
      expectations: this.#expectations,
      etcd: this.#etcd.readings,
      commands: this.#commands,
      apiVersion: this.#apiVersion,
      runner: this.#options.ports.runner,
      taintsRelaxedAtCount: this.#taintsRelaxedAtCount,
    });
    this.#taintsRelaxedAtCount = decision.taintsRelaxedAtCount;
    const pairs = decision.plans.flatMap((plan) =>
      rollouts.filter((rollout) => rollout === plan.state).map((rollout) => ({ plan, rollout })),
    );
    for (const { plan, rollout } of pairs) this.#act(plan, rollout, now);
    try {
      for (const { plan, rollout } of pairs) await this.#persist(plan, rollout);
    } catch (error) {
      if (!isTransient(error)) throw error;
      return Math.min(this.#waitForConnection(problemOf(error)), now + JOURNAL_RETRY_MS);
    }
    this.#disconnectedSince = undefined;
    return Math.min(...decision.plans.map(({ wakeAt }) => wakeAt));
  }

  #act(plan: ReconcilePlan, rollout: ActiveRollout, now: number): void {
    const known = rollout.failure;
    rollout.updateFromPlan(plan, now);
    const progress = progressOf(plan);
    if (progress) this.#reportProgress(rollout, progress);
    for (const notice of plan.notices) rollout.notify(notice);
    rollout.publishBlockedWaits(plan);
    if (rollout.preflightPassed && rollout.failure !== known) return this.wake();
    const operationId = this.#journals.get(rollout.pool)?.operation?.id ?? "";
    for (const action of plan.actions) this.#dispatcher.start(action, rollout, operationId);
  }

  async #persist(plan: ReconcilePlan, rollout: ActiveRollout): Promise<void> {
    const { journal, cluster } = this.#options.ports;
    const fieldErrors = plan.preflightResult ? await this.#controllerFieldErrors(plan, rollout) : [];
    if (fieldErrors.length > 0) return this.#finishRollout(rollout, { kind: "refused", fieldErrors });
    // The workers that follow may bring a kubelet as new as the API server now is.
    if (plan.outcome && asApplyGoal(rollout.goal)?.spec.controlPlane) this.#apiVersion = await cluster.version();
    for (const [pool, entry] of plan.journalWrites) {
      this.#requireLock();
      await (entry ? journal.write(pool, serializeJournal(entry)) : journal.remove(pool));
      if (entry) this.#journals.set(pool, entry);
      else this.#journals.delete(pool);
      this.#reportJournalWrite(rollout, pool, entry);
      this.wake();
    }
    if (plan.rollbackCause) void rollout.publishProblem({ kind: "rollback", ...plan.rollbackCause });
    if (plan.preflightResult) {
      rollout.preflightPassed = true;
      this.#expectations.forgetMovesOf(rollout.pool);
      this.#expectations.resumeMoves(plan.preflightResult.moves);
    }
    if (plan.outcome) await this.#finishRollout(rollout, plan.outcome);
  }

  /** A pool touches another journal than its own only to remove the one under its former name. */
  #reportJournalWrite(rollout: ActiveRollout, pool: string, entry: Journal | undefined): void {
    for (const recorder of this.#eventRecorders) {
      if (pool !== rollout.pool) recorder.onRename?.(pool, rollout.pool);
      recorder.onJournalWrite?.(pool, entry);
    }
  }

  /** No watch covers the autoscalers' arguments, so the loop reads them just before it accepts a goal. */
  async #controllerFieldErrors({ journalWrites }: ReconcilePlan, { goal, pool }: ActiveRollout): Promise<FieldError[]> {
    const { controllers } = this.#options.ports;
    const before = this.#journals.get(pool) ?? this.#journals.get(goal.spec.renamedFrom ?? "");
    if (!controllers || !needsControllerCheck(goal, before, journalWrites.get(pool))) return [];
    return controllerFieldErrors(await controllers.list());
  }

  async #finishRollout(rollout: ActiveRollout, outcome: Outcome): Promise<void> {
    await rollout.publishOutcome(outcome);
    for (const recorder of this.#eventRecorders) {
      const text = await recorder.onOutcome?.(rollout.pool, outcome);
      if (text !== undefined) rollout.notify({ level: "info", text });
    }
    this.#options.onOutcome(rollout, outcome);
    this.wake();
  }

  #reportProgress(rollout: ActiveRollout, progress: Progress): void {
    if (rollout.reportProgress(progress))
      for (const recorder of this.#eventRecorders) recorder.onProgress?.(rollout.pool, progress);
  }
}
