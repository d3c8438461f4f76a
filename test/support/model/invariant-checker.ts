/** Watches a world and records what a rollout did to it. It takes only types from the product. */
import type { PoolPlan } from "../../../src/engine/forecast/plan.ts";
import type { Goal, Outcome } from "../../../src/engine/goal.ts";
import type { Node, Pod } from "../../../src/engine/model/cluster.ts";
import type { Server } from "../../../src/engine/simulation/servers.ts";
import type { FaultyWorld } from "./faulty-world.ts";
import { LoadBalancerRules } from "./load-balancer-rules.ts";
import { watchLocalData } from "./local-data-rules.ts";
import { Findings, isForced } from "./findings.ts";
import { OutcomeRules } from "./outcome-rules.ts";
import { emptyPoolStats, nodesIn, type PoolStats } from "./pool-stats.ts";
import { belongsToNode, hasEnded, AvailabilityTracker, type TrackedWorkload } from "./availability-tracker.ts";

const OUR_PREFIX = "node-rollout/";
const OUT_OF_SERVICE = "node.kubernetes.io/out-of-service";

export class InvariantChecker {
  /** Pods for which this holds may go down with their server, as a `skip` rule allows. */
  isExempt: (pod: Pod) => boolean = () => false;
  /** For this long after somebody else has halted a server, no runner can know of it, and its pods count as serving. */
  detectionDelayMs = 0;
  readonly #world: FaultyWorld;
  readonly #poolOfGroup: Map<string, string>;
  readonly #availability: AvailabilityTracker;
  readonly #findings: Findings;
  readonly #balancerRules: LoadBalancerRules;
  readonly #outcomeRules: OutcomeRules;
  /** When a pod of each workload last stopped being Ready through no act of a runner. */
  readonly #failedAt = new Map<TrackedWorkload, number>();
  /** The goals of every run so far. */
  readonly #goals: Goal[] = [];
  #running = 0;
  #faultWindow = { from: 0, until: 0 };
  readonly #pools = new Map<string, PoolStats>();
  readonly #nodesAtStart: ReadonlyMap<string, Node>;
  readonly #serversAtStart: ReadonlySet<string>;
  readonly #podsAtStart: ReadonlySet<string>;
  readonly #newReadyNodes = new Set<string>();
  readonly #found = {
    budgetsBroken: [] as string[],
    pacedTooFast: [] as string[],
    undrained: [] as string[],
    /** Other people's cordons that a runner lifted. */
    foreignCordonsLifted: [] as string[],
  };
  readonly #ourCordons = new Set<string>();
  readonly #ourTaints = new Set<string>();
  #hasProof = false;
  #moves = 0;
  #firstMoves = 0;
  #peakServers: number;
  #firstRequestAt: number | undefined;
  #lastChangeAt = 0;

  constructor(world: FaultyWorld, poolOfGroup: ReadonlyMap<string, string> = new Map()) {
    const { store, servers } = world;
    this.#world = world;
    this.#poolOfGroup = new Map(poolOfGroup);
    this.#availability = new AvailabilityTracker(world);
    this.#findings = new Findings(world);
    this.#balancerRules = new LoadBalancerRules(world, this.#findings);
    this.#outcomeRules = new OutcomeRules(world, this.#findings, this.#availability);
    watchLocalData(world, this.#findings);
    this.#nodesAtStart = new Map(store.nodes);
    this.#serversAtStart = new Set(servers.all.keys());
    this.#podsAtStart = new Set(store.pods.keys());
    this.#peakServers = servers.all.size;
    for (const server of servers.all.values()) {
      const pool = this.#poolOf(server);
      pool.servers.add(server.id);
      pool.old.add(server.id);
      if (server.status === "running" && store.nodes.get(server.nodeName)?.ready) pool.ready.add(server.id);
      pool.start = { servers: pool.servers.size, ready: pool.ready.size };
      pool.peakServers = pool.servers.size;
      pool.lowestReady = pool.ready.size;
    }
    store.onPod.push((pod, previous, removed) => this.#onPod(pod, previous, removed));
    store.onNode.push((node, previous, removed) => this.#onNode(node, previous, removed));
    store.onBudget.push((budget) => this.#availability.noteBudget(budget));
    servers.onChange.push((server, previous, removed) => this.#onServer(server, previous, removed));
    servers.onRestart.push((server) => this.#checkDrained(`server ${server.name} was restarted`, server.nodeName));
  }

  /** The next run is held to this plan. */
  notePlan(plan: PoolPlan) {
    this.#outcomeRules.notePlan(plan);
  }

  /** Returns a function to call at the run's end, with no outcome if it was interrupted. */
  noteRun(goal: Goal) {
    const { clock, timing } = this.#world;
    this.#goals.push(goal);
    this.#outcomeRules.noteStart();
    // The lock of a runner that was killed has to expire first.
    if (++this.#running === 1)
      this.#balancerRules.noteBlockedUntil(Math.max(this.#faultWindow.until, clock.now() + timing.leaseMs));
    return (outcome?: Outcome) => {
      const isLast = --this.#running === 0;
      if (isLast) this.#balancerRules.noteBlockedUntil(Infinity);
      const seenUntil = clock.now() < this.#faultWindow.until ? this.#faultWindow.from : clock.now();
      if (outcome) this.#outcomeRules.noteOutcome(goal, outcome, { isLast, seenUntil });
    };
  }

  /** For this long, a fault may keep the runners from seeing the cluster or from writing to it. */
  noteFaultWindow(forMs: number) {
    const now = this.#world.clock.now();
    const { from, until } = this.#faultWindow;
    this.#faultWindow = { from: now < until ? from : now, until: Math.max(until, now + forMs) };
    if (this.#running > 0) this.#balancerRules.noteBlockedUntil(this.#faultWindow.until);
  }

  /** Only the journal told the next run which workloads were healthy before. */
  noteLostJournal() {
    this.#outcomeRules.forgetRollout();
  }

  record() {
    const byPool = <Value>(read: (pool: PoolStats) => Value) =>
      Object.fromEntries([...this.#pools].map(([name, pool]) => [name, read(pool)]));
    const pools = [...this.#pools.values()];
    const isOver =
      this.#availability.degraded.size === 0 && pools.every(({ booted, old }) => booted === 0 || old.size === 0);
    const startedAt = this.#firstRequestAt;
    return {
      /** By workload id, such as "Deployment default/web". */
      lowestReady: Object.fromEntries([...this.#availability.workloads].map(([id, { lowest }]) => [id, lowest])),
      ...this.#found,
      moves: this.#moves,
      /** Over the pods that moved at all. */
      movesPerPod: this.#moves / Math.max(1, this.#firstMoves),
      peakServers: this.#peakServers,
      peakServersByPool: byPool(({ peakServers }) => peakServers),
      lowestReadyNodes: byPool(({ lowestReady }) => lowestReady),
      evictedBeforeProof: pools.flatMap(({ earlyMove }) => earlyMove ?? []),
      /** Workloads that have fewer serving pods now than at the start. */
      short: [...this.#availability.degraded].map(({ id }) => id),
      /** From the first server request until the old servers were gone and workloads whole; undefined until then. */
      seconds: isOver && startedAt !== undefined ? (this.#lastChangeAt - startedAt) / 1000 : undefined,
      leftovers: this.leftovers(),
    };
  }

  /** The broken promises, with the bounds of these goals: where several name one pool, the loosest count. */
  violations(...goals: Goal[]) {
    return [...this.safetyViolations(...goals), ...this.leftovers().map((text) => `Leave no trace: ${text}`)];
  }

  /** Lists the `violations` without the leftovers, for a rollout that has not ended. */
  safetyViolations(...goals: Goal[]) {
    const { undrained, budgetsBroken, pacedTooFast, foreignCordonsLifted } = this.#found;
    this.#balancerRules.review();
    return [
      ...undrained.map((text) => `Drain before delete: ${text}`),
      ...[...budgetsBroken, ...pacedTooFast].map((text) => `No outage: ${text}`),
      ...[...Map.groupBy(goals, ({ spec }) => spec.name)].flatMap(([pool, own]) => this.#boundViolations(pool, own)),
      ...foreignCordonsLifted.map((text) => `Leave no trace: ${text}`),
      ...this.#findings.notAllowedBy(goals.length > 0 ? goals : this.#goals),
    ];
  }

  leftovers() {
    const { store, servers } = this.#world;
    const ours = (keys: string[]) => keys.filter((key) => key.startsWith(OUR_PREFIX));
    const onNodes = [...store.nodes.values()].flatMap((node) => {
      const { name, serverId = "" } = node;
      const wasStale = this.#nodesAtStart.has(name) && !this.#serversAtStart.has(serverId);
      if (!servers.all.has(serverId)) return wasStale ? [] : [`Node ${name} has outlived its server`];
      return [
        ...(node.cordoned && this.#ourCordons.has(name) ? ["a cordon"] : []),
        ...ours(node.taints.map(({ key }) => key)).map((key) => `taint ${key}`),
        ...(this.#ourTaints.has(name) ? [`taint ${OUT_OF_SERVICE}`] : []),
        ...ours(Object.keys(node.labels)).flatMap((key) => (key === `${OUR_PREFIX}pool` ? [] : `label ${key}`)),
        ...Object.keys(node.annotations)
          .filter((key) => !this.#nodesAtStart.get(name)?.annotations[key] || key.startsWith(OUR_PREFIX))
          .map((key) => `annotation ${key}`),
      ].map((leftover) => `node ${name} has ${leftover}`);
    });
    const surged = [...store.workloads.values()].filter(({ surgedFor }) => surgedFor !== undefined);
    const parked = [...this.#world.autoscalers.holders].map((pool) => `the autoscaler is still parked for ${pool}`);
    const released = [...store.pods.values()].filter((pod) => pod.releasedFor && !pod.deletionDeadline);
    return [
      ...onNodes,
      ...this.#balancerRules.leftovers(),
      ...parked,
      ...surged.map(({ id }) => `${id} is still surged`),
      ...released.map(({ namespace, name }) => `pod ${namespace}/${name} is still released from its ReplicaSet`),
    ];
  }

  #boundViolations(name: string, goals: Goal[]) {
    const pool = this.#pools.get(name);
    if (!pool) return [];
    const bounds = goals.map(({ kind, spec }) => {
      const { size = 0, rollout, inPlace } = spec;
      const target = kind === "apply" ? size : 0;
      const surge = inPlace && !("repairAfter" in spec) ? 0 : nodesIn(rollout.maxSurge, size, Math.ceil);
      const isAuto = rollout.maxUnavailable === "auto";
      const half = (surge === 0 ? Math.ceil : Math.floor)(size / 2);
      const unavailable = rollout.maxUnavailable === "auto" ? half : nodesIn(rollout.maxUnavailable, size, Math.floor);
      return {
        most: Math.max(target + surge, pool.start.servers),
        // With no surge, a percentage that rounds to no node must still let one go.
        least: Math.min(target - Math.max(unavailable, surge === 0 ? 1 : 0), pool.start.ready),
        provesFirst: surge > 0 && (isAuto || unavailable === 0) && target >= pool.start.servers,
      };
    });
    const most = Math.max(...bounds.map((bound) => bound.most));
    const least = Math.min(...bounds.map((bound) => bound.least));
    const isEarly = pool.earlyMove !== undefined && bounds.every(({ provesFirst }) => provesFirst);
    return [
      isEarly && `Prove, then move: ${pool.earlyMove}`,
      pool.peakServers > most && `Bounded: pool ${name} had ${pool.peakServers} servers, and may have ${most}`,
      pool.lowestCausedByRunner < least &&
        `Bounded: pool ${name} had ${pool.lowestCausedByRunner} Ready nodes, and needs ${least}`,
    ].filter((text) => text !== false);
  }

  #poolOf({ group }: Server) {
    const name = this.#poolOfGroup.get(group) ?? this.#world.cloud.groups.get(group)?.madeFor ?? group;
    const pool = this.#pools.get(name) ?? emptyPoolStats();
    // A group's record goes with its last server, before we hear of it.
    this.#poolOfGroup.set(group, name);
    this.#pools.set(name, pool);
    return pool;
  }

  #serverUnder(nodeName: string | undefined) {
    return this.#world.servers.all.get(this.#world.store.nodes.get(nodeName ?? "")?.serverId ?? "");
  }

  #onPod(pod: Pod, previous: Pod | undefined, removed: boolean) {
    const wasShort = this.#availability.degraded.size > 0;
    const workload = this.#availability.count(pod, removed);
    if (wasShort && this.#availability.degraded.size === 0) this.#lastChangeAt = this.#world.clock.now();
    if (!this.#findings.isCausedByRunner) {
      if (workload && previous?.ready && !pod.ready) this.#failedAt.set(workload, this.#world.clock.now());
      return;
    }
    if (workload) this.#checkAvailability(workload, pod);
    const begins = previous && previous.deletionDeadline === undefined && pod.deletionDeadline !== undefined;
    if (begins && !hasEnded(pod) && pod.nodeName !== undefined) this.#onPodMove(pod);
  }

  #onPodMove(pod: Pod) {
    this.#moves += 1;
    if (this.#podsAtStart.has(pod.uid)) this.#firstMoves += 1;
    const isProven = (name: string) => this.#world.store.podsOn(name).every((p) => !belongsToNode(p) || p.ready);
    this.#hasProof ||= [...this.#newReadyNodes].some(isProven);
    const server = this.#serverUnder(pod.nodeName);
    if (this.#hasProof || server?.status !== "running" || !this.#serversAtStart.has(server.id)) return;
    this.#poolOf(server).earlyMove ??= this.#findings.withTimestamp(
      `${pod.namespace}/${pod.name} left before any new node was Ready`,
    );
  }

  /** An eviction may be on its way when its pod gets Ready, or when another pod of that workload fails. */
  #isUnseen(changedAt = -Infinity) {
    const { watchLagByKind, watchLagMs, callMs } = this.#world.timing;
    // The change has to reach the runner, whose request may follow one fresh read.
    return this.#world.clock.now() - changedAt <= (watchLagByKind.pod ?? watchLagMs) + 2 * callMs;
  }

  #onOutage(workload: TrackedWorkload, pod: Pod) {
    this.#outcomeRules.noteOutage(workload);
    if (this.#isUnseen(pod.readyChangedAt) || !this.#availability.mayRunTwice(pod)) return;
    const isAllowedBy = (goal: Goal) => isForced(goal) || !goal.spec.rollout.surgeSingletons;
    this.#findings.add("No outage", `${workload.id} may run twice, and had no pod serving`, isAllowedBy);
  }

  #checkAvailability(workload: TrackedWorkload, pod: Pod) {
    if (workload.serving.size === 0) this.#onOutage(workload, pod);
    if (this.#isUnseen(pod.readyChangedAt) || this.#isUnseen(this.#failedAt.get(workload))) return;
    const budgets = this.#availability.budgetsOver(pod);
    for (const { id, serving, required } of budgets) {
      if (serving >= required) continue;
      this.#found.budgetsBroken.push(
        this.#findings.withTimestamp(`budget ${id} requires ${required} pods, and had ${serving}`),
      );
    }
    if (budgets.length > 0 || !this.#availability.isReplicated(workload)) return;
    const due = this.#availability.expectedServing(workload);
    const down = due - workload.serving.size;
    // A workload that was short before the rollout began may still lose one pod at a time.
    if (down <= Math.max(1, Math.ceil(due / 4)) || workload.best - workload.serving.size <= 1) return;
    this.#found.pacedTooFast.push(
      this.#findings.withTimestamp(`${workload.id} has no budget, and had ${down} of ${due} pods down`),
    );
  }

  #onNode(node: Node, previous: Node | undefined, removed: boolean) {
    const server = this.#world.servers.all.get(node.serverId ?? "");
    const isRunning = server?.status === "running";
    // A server that halts is counted by its own change, and not against the runner that next writes to its Node.
    if (isRunning) this.#countReady(server, node.ready && !removed);
    if (node.ready && !removed && !this.#serversAtStart.has(node.serverId ?? "")) this.#newReadyNodes.add(node.name);
    else this.#newReadyNodes.delete(node.name);
    if (!this.#findings.isCausedByRunner || !previous) return;
    if (removed && isRunning) this.#checkDrained(`Node ${node.name} was deleted while its server ran`, node.name);
    this.#onCordonOrTaintChange(node, previous, isRunning);
  }

  #onCordonOrTaintChange(node: Node, previous: Node, isRunning: boolean) {
    const { name } = node;
    if (node.cordoned && !previous.cordoned) this.#ourCordons.add(name);
    if (!node.cordoned && previous.cordoned && !this.#ourCordons.delete(name)) {
      this.#found.foreignCordonsLifted.push(
        this.#findings.withTimestamp(`someone else's cordon was lifted from node ${name}`),
      );
    }
    const isOutOfService = ({ taints }: Node) => taints.some(({ key }) => key === OUT_OF_SERVICE);
    if (!isOutOfService(node)) this.#ourTaints.delete(name);
    if (!isOutOfService(node) || isOutOfService(previous)) return;
    this.#ourTaints.add(name);
    if (isRunning)
      this.#found.undrained.push(
        this.#findings.withTimestamp(`node ${name} was put out of service while its server ran`),
      );
  }

  #countReady(server: Server, isReady: boolean) {
    const pool = this.#poolOf(server);
    // A rollout that took nodes away is not over until it has brought them back.
    if (isReady && !pool.ready.has(server.id) && !this.#serversAtStart.has(server.id))
      this.#lastChangeAt = this.#world.clock.now();
    if (isReady) return void pool.ready.add(server.id);
    if (!pool.ready.delete(server.id)) return;
    pool.lowestReady = Math.min(pool.lowestReady, pool.ready.size);
    if (this.#findings.isCausedByRunner)
      pool.lowestCausedByRunner = Math.min(pool.lowestCausedByRunner, pool.ready.size);
  }

  #onServer(server: Server, previous: Server | undefined, removed: boolean) {
    const { clock, store, servers } = this.#world;
    const pool = this.#poolOf(server);
    if (!previous) {
      this.#firstRequestAt ??= clock.now();
      pool.booted += 1;
      pool.peakServers = Math.max(pool.peakServers, pool.servers.add(server.id).size);
      this.#peakServers = Math.max(this.#peakServers, servers.all.size);
    }
    if (removed) pool.servers.delete(server.id);
    if (removed && pool.old.delete(server.id)) this.#lastChangeAt = clock.now();
    const runs = !removed && server.status === "running";
    const halts = previous?.status === "running" && !runs;
    if (halts && removed && !this.#findings.isCausedByRunner) this.#availability.noteLostDisk(server.nodeName);
    const note = () => {
      const isDead = servers.all.get(server.id)?.status !== "running";
      this.#countReady(server, !isDead && (store.nodes.get(server.nodeName)?.ready ?? false));
      this.#availability.noteDeadNode(server.nodeName, isDead);
      if (halts && isDead) this.#onServerHalted(server);
      if (!isDead) for (const pod of store.podsOn(server.nodeName)) this.#availability.count(pod, false);
    };
    if (this.#findings.isCausedByRunner || !halts || this.detectionDelayMs === 0) note();
    else clock.schedule(this.detectionDelayMs, note);
  }

  #onServerHalted(server: Server) {
    const { store } = this.#world;
    if (this.#findings.isCausedByRunner) this.#checkDrained(`server ${server.name} was removed`, server.nodeName);
    for (const pod of store.podsOn(server.nodeName)) {
      const workload = this.#availability.count(pod, false);
      if (workload && this.#findings.isCausedByRunner && !this.isExempt(pod)) this.#checkAvailability(workload, pod);
    }
  }

  #checkDrained(what: string, nodeName: string) {
    const { store } = this.#world;
    const all = store.podsOn(nodeName).filter((pod) => !hasEnded(pod));
    const stays = (pod: Pod) => belongsToNode(pod) || this.isExempt(pod);
    const pods = all.filter((pod) => !stays(pod)).map(({ namespace, name }) => `${namespace}/${name}`);
    const kept = all.filter(stays).flatMap(({ namespace, claims }) => claims.map((claim) => `${namespace}/${claim}`));
    const volumes = [...store.index.attachmentsOn(nodeName)]
      .map(({ volumeName = "" }) => volumeName)
      .filter((name) => !kept.includes(store.volumes.get(name)?.claim ?? ""));
    if (pods.length > 0)
      this.#found.undrained.push(this.#findings.withTimestamp(`${what} with pods ${pods.join(", ")}`));
    if (volumes.length > 0)
      this.#found.undrained.push(this.#findings.withTimestamp(`${what} with volumes ${volumes.join(", ")}`));
  }
}
