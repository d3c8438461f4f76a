/** Observe, decide, act, report. */
import { decide } from "../decide/decide.ts";
import type { Plan } from "../decide/reconcile-plan.ts";
import { progressOf, waitingProgress } from "../decide/progress.ts";
import { duration } from "../../lib/text.ts";
import { type ConfigFault, isTransient, messageOf, notNow, RolloutError } from "../../lib/errors.ts";
import type { Outcome, Progress } from "../goal.ts";
import { ClusterIndex } from "../model/index/cluster-index.ts";
import { type Journal, parseJournals, serializeJournal } from "../journal.ts";
import type { CloudView } from "../model/cloud.ts";
import type { ClusterChange, Node } from "../model/cluster.ts";
import { controllerFaults, needsControllerCheck } from "../model/parking.ts";
import type { Order, Ports, Witness } from "../ports.ts";
import type { Assignment } from "./active-rollout.ts";
import { CloudWatch } from "./cloud-poller.ts";
import { Dispatcher } from "./action-dispatcher.ts";
import { EtcdWatch } from "./etcd-poller.ts";
import { Pacer } from "./reconcile-trigger.ts";
import { Rehearsals, type Rehearse } from "./background-simulations.ts";
import { TrafficLog } from "./expectations.ts";

/** Bursts of events are taken together, for longer in a large cluster, where each decision costs more. */
const MIN_GAP_MS = 5;
const PODS_PER_MS_OF_GAP = 300;
const MAX_BLIND_MS = 15 * 60_000;
const JOURNAL_RETRY_MS = 2000;

export interface LoopOptions {
  readonly ports: Ports;
  readonly clusterName: string;
  readonly assignments: ReadonlySet<Assignment>;
  readonly signal: AbortSignal;
  /** The least time between decisions. */
  readonly tickMs?: number | undefined;
  readonly rehearse?: Rehearse | undefined;
  readonly onOutcome: (assignment: Assignment, outcome: Outcome) => void;
  readonly onFatal: (error: unknown) => void;
}

export class Loop {
  readonly #options: LoopOptions;
  readonly #index = new ClusterIndex();
  readonly #traffic = new TrafficLog(this.#index);
  readonly #cloud: CloudWatch;
  readonly #etcd: EtcdWatch;
  readonly #dispatcher: Dispatcher;
  readonly #pacer: Pacer;
  readonly #rehearsals: Rehearsals | undefined;
  readonly #witnesses: readonly Witness[];
  #journals = new Map<string, Journal>();
  #orders: ReadonlyMap<string, Order> = new Map();
  #apiVersion = "";
  #easedAt: number | undefined;
  #watchTrouble: string | undefined;
  #blindSince: number | undefined;

  constructor(options: LoopOptions) {
    const { ports, clusterName, assignments, rehearse, signal, onFatal } = options;
    const [index, traffic, wake] = [this.#index, this.#traffic, (): void => this.wake()];
    const requireLock = (): void => this.#requireLock();
    this.#options = options;
    this.#rehearsals = rehearse && new Rehearsals({ rehearse, assignments, clock: ports.clock, signal });
    this.#witnesses = ports.witnesses ?? [];
    const onChange = (view: CloudView | undefined): void => {
      if (view) for (const witness of this.#witnesses) witness.sawCloud?.(view);
      this.wake();
    };
    this.#cloud = new CloudWatch({ ...ports, cluster: index, signal, tickMs: options.tickMs, onChange, onFatal });
    const cloud = this.#cloud;
    this.#etcd = new EtcdWatch({
      ...{ port: ports.etcd, clock: ports.clock, signal, tickMs: options.tickMs, onChange: wake, onFatal },
      goals: () => [...options.assignments].map(({ goal }) => goal),
      nodesOf: (pool) => this.#nodesOf(pool),
    });
    this.#dispatcher = new Dispatcher({
      ports,
      index,
      traffic,
      clusterName,
      requireLock,
      cloud,
      etcd: this.#etcd,
      signal,
      onSettled: wake,
      onFatal,
    });
    const gapMs = (): number => Math.max(options.tickMs ?? MIN_GAP_MS, index.pods.size / PODS_PER_MS_OF_GAP);
    this.#pacer = new Pacer({ clock: ports.clock, signal, gapMs, turn: () => this.#turn(), onFatal });
  }

  async start(): Promise<void> {
    const { ports, assignments } = this.#options;
    const onWait = (message: string): void =>
      assignments.forEach((assignment) => assignment.show(waitingProgress(message)));
    const onHealth = (trouble: string | undefined): void => {
      this.#watchTrouble = trouble;
      this.wake();
    };
    await ports.lock.acquire({ onWait, onChange: () => this.wake() });
    // All is read under the lock, as the runner before us may have changed it.
    const [texts, version] = await Promise.all([
      ports.journal.readAll(),
      ports.cluster.version(),
      ports.cluster.watch((change) => this.#observe(change), onHealth),
      ports.control?.watch((orders) => {
        this.#orders = orders;
        this.wake();
      }),
    ]);
    this.#journals = parseJournals(texts);
    this.#apiVersion = version;
    for (const witness of this.#witnesses) witness.started?.(this.#index);
    await this.#cloud.refresh();
    this.#pacer.start();
  }

  wake(): void {
    this.#pacer.wake();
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
    this.#index.apply(change);
    this.#rehearsals?.saw(change);
    if (change.kind === "pod") this.#traffic.saw(change.object, change.removed === true, now);
    for (const { stopwatch } of this.#options.assignments) stopwatch.saw(change, isNewPod, now);
    for (const witness of this.#witnesses) witness.changed?.(change, this.#index);
    if ((isNewNode || wentDown) && this.#cloud.view) void this.#cloud.refresh();
    this.wake();
  }

  /** Returns when the next turn is due. */
  async #turn(): Promise<number> {
    const trouble = this.#trouble();
    return trouble === undefined && this.#cloud.view ? this.#step(this.#cloud.view) : this.#standBy(trouble ?? "");
  }

  #trouble(): string | undefined {
    const state = this.#options.ports.lock.state();
    if (state === "lost")
      throw new RolloutError("Another runner has taken over this cluster's lock, so this one has stopped.");
    return state === "paused" ? "the lock cannot be renewed" : (this.#watchTrouble ?? this.#cloud.trouble);
  }

  #requireLock(): void {
    this.#options.signal.throwIfAborted();
    if (this.#options.ports.lock.state() !== "held") throw notNow("The lock is not held.");
  }

  /** Nothing is decided on a view that may be stale, and time spent blind counts against no node. */
  #standBy(trouble: string): number {
    const now = this.#options.ports.clock.now();
    this.#blindSince ??= now;
    if (now - this.#blindSince >= MAX_BLIND_MS) {
      throw new RolloutError(
        `Gave up after ${duration(MAX_BLIND_MS)} without contact: ${trouble}\nRun "pulumi up" to go on.`,
      );
    }
    for (const assignment of this.#options.assignments) {
      const waiting = waitingProgress(`contact to return: ${trouble}`);
      this.#show(assignment, { ...waiting, ...assignment.shown, waitingFor: waiting.waitingFor });
      assignment.waitingSince.clear();
    }
    return this.#blindSince + MAX_BLIND_MS;
  }

  /** Returns when the next decision is due. */
  async #step(cloud: CloudView): Promise<number> {
    const now = this.#options.ports.clock.now();
    const missions = [...this.#options.assignments];
    const [cluster, journals, traffic] = [this.#index, this.#journals, this.#traffic];
    traffic.prune();
    this.#etcd.keepPolling();
    this.#rehearsals?.start({ now, cloud, journals, apiVersion: this.#apiVersion });
    const decision = decide({
      now,
      cluster,
      cloud,
      journals,
      missions,
      traffic,
      etcd: this.#etcd.readings,
      orders: this.#orders,
      apiVersion: this.#apiVersion,
      easedAt: this.#easedAt,
    });
    this.#easedAt = decision.easedAt;
    const pairs = decision.plans.flatMap((plan) =>
      missions.filter((mission) => mission === plan.mission).map((assignment) => ({ plan, assignment })),
    );
    for (const { plan, assignment } of pairs) this.#act(plan, assignment, now);
    try {
      for (const { plan, assignment } of pairs) await this.#record(plan, assignment);
    } catch (error) {
      if (!isTransient(error)) throw error;
      return Math.min(this.#standBy(messageOf(error)), now + JOURNAL_RETRY_MS);
    }
    this.#blindSince = undefined;
    return Math.min(...decision.plans.map(({ wakeAt }) => wakeAt));
  }

  #act(plan: Plan, assignment: Assignment, now: number): void {
    const known = assignment.failure;
    assignment.remember(plan, now);
    const progress = progressOf(plan);
    if (progress) this.#show(assignment, progress);
    for (const notice of plan.notices) assignment.say(notice);
    if (assignment.admitted && assignment.failure !== known) return this.wake();
    const operationId = this.#journals.get(assignment.pool)?.operation?.id ?? "";
    for (const action of plan.actions) this.#dispatcher.start(action, assignment, operationId);
  }

  async #record(plan: Plan, assignment: Assignment): Promise<void> {
    const { journal, cluster } = this.#options.ports;
    const faults = plan.admission ? await this.#controllerFaults(plan, assignment) : [];
    if (faults.length > 0) return this.#conclude(assignment, { kind: "refused", faults });
    // The workers that follow may bring a kubelet as new as the API server now is.
    if (plan.outcome && assignment.goal.spec.controlPlane && assignment.goal.shape)
      this.#apiVersion = await cluster.version();
    for (const [pool, entry] of plan.writes) {
      this.#requireLock();
      await (entry ? journal.write(pool, serializeJournal(entry)) : journal.remove(pool));
      if (entry) this.#journals.set(pool, entry);
      else this.#journals.delete(pool);
      for (const witness of this.#witnesses) witness.journalled?.(pool, entry);
      this.wake();
    }
    if (plan.admission) {
      assignment.admitted = true;
      this.#traffic.adopt(plan.admission.moves);
    }
    if (plan.outcome) await this.#conclude(assignment, plan.outcome);
  }

  /** No watch covers the controllers' arguments, so they are read just before a goal is taken on. */
  async #controllerFaults({ writes }: Plan, { goal, pool }: Assignment): Promise<ConfigFault[]> {
    const { controllers } = this.#options.ports;
    const before = this.#journals.get(pool) ?? this.#journals.get(goal.spec.renamedFrom ?? "");
    if (!controllers || !needsControllerCheck(goal, before, writes.get(pool))) return [];
    return controllerFaults(await controllers.list());
  }

  async #conclude(assignment: Assignment, outcome: Outcome): Promise<void> {
    for (const witness of this.#witnesses) {
      const text = await witness.concluded?.(assignment.pool, outcome);
      if (text !== undefined) assignment.say({ level: "info", text });
    }
    this.#options.onOutcome(assignment, outcome);
    this.wake();
  }

  #show(assignment: Assignment, progress: Progress): void {
    if (assignment.show(progress))
      for (const witness of this.#witnesses) witness.progressed?.(assignment.pool, progress);
  }
}
