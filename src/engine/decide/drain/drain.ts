/** Plans the drains of all pools in one pass, because the pools share workloads, budgets and capacity. */
import { type LeavingTaintStrength, leavingTaintOf, nodeStateOf } from "../../model/node-state.ts";
import type { Pod } from "../../model/cluster.ts";
import { workloadIdOf } from "../../model/pods.ts";
import type { Problem } from "../../../lib/errors.ts";
import { keepInService, isServerEmpty, cordonAndDrain } from "../scale-down/leaving-nodes.ts";
import { inServiceTaintOf } from "../scale-down/leaving-taint.ts";
import { staysInService } from "../scale-down/local-data.ts";
import { type PoolContext, ensureNodeState } from "../pool-context.ts";
import { isUp, type Server } from "../pool-members.ts";
import type { Snapshot } from "../snapshot.ts";
import { EvictionBacklog, NodeDrain } from "./eviction-backlog.ts";
import { waitForClaimReplacement, planClaimReplacements } from "./volume-claims.ts";
import { planEvictions } from "./evictions.ts";
import { checkPodsOnNewNodes, type NewNodeFailures } from "./failing-pods.ts";
import { drainsOf, type PoolDrainState, planPoolDrains, type RollingPool } from "./pool-drain-state.ts";
import { findRoomToMake, makeRoom, type RoomToMake, stopMakingRoom } from "./make-room.ts";
import { CordonOrder } from "./cordon-order.ts";
import { DisruptionChecks } from "./disruption-checks.ts";
import { type WebhookBackends, webhookBackendsOf } from "./webhook-backends.ts";
import { WorkloadHealth } from "./workload-health.ts";
import { Placements } from "./placements.ts";
import { type WorkloadRecovery, trackRecovery } from "./workload-recovery.ts";
import { selectServers } from "./node-selection.ts";
import { SpareCapacity } from "./spare-capacity.ts";
import { isUndoingSurge, surgesOf } from "./singleton-surge.ts";
import { type NodeSets, nodeSetsOf } from "./node-sets.ts";
import { emptiedNodesBlockScheduling, emptyOneNodeForRemoval } from "./remove-first.ts";
import { awaitCanary, type SlowStartWindow, advanceSlowStartWindows } from "./slow-start.ts";

export interface DrainReport {
  readonly drains: readonly NodeDrain[];
  /** Servers that are empty, with their hooks done, and that nothing is known to need. */
  readonly drained: readonly Server[];
  /** Counts the evicted pods whose replacements are not Ready yet. */
  readonly inFlight: number;
  /** Something on the new nodes is failing. */
  readonly newNodesFailing: boolean;
  /** No pod is moving or about to. */
  readonly noPodsMoving: boolean;
  /** Drained nodes must be removed at once, because some pod cannot be scheduled until they are. */
  readonly mustRemoveNow: boolean;
  /** Counts the healthy pods on the new image. It is undefined if the pool has no new image to try. */
  readonly healthyPods: number | undefined;
  /** Pods wait until the first ones on the new nodes have stayed healthy for `canarySoak`. */
  readonly isCanarySoaking: boolean;
  readonly nodeSets: NodeSets;
  readonly placements: Placements;
}

/** What every step of a pass reads. */
interface DrainContext {
  readonly snapshot: Snapshot;
  readonly nodeSets: NodeSets;
  readonly health: WorkloadHealth;
  readonly recovery: WorkloadRecovery;
  readonly newNodeFailures: NewNodeFailures;
  readonly windows: ReadonlyMap<PoolContext, SlowStartWindow>;
  readonly placements: Placements;
  readonly cordonOrder: CordonOrder;
}

function assessDrainContext(
  snapshot: Snapshot,
  pools: readonly PoolContext[],
  moving: readonly PoolContext[],
): DrainContext {
  const nodeSets = nodeSetsOf(snapshot, pools);
  const health = new WorkloadHealth(snapshot);
  const newNodeFailures = checkPodsOnNewNodes({ snapshot, nodeSets }, moving);
  const recovery = trackRecovery({ snapshot, nodeSets }, health, moving);
  const windows = advanceSlowStartWindows(moving, recovery);
  return {
    snapshot,
    nodeSets,
    health,
    recovery,
    newNodeFailures,
    windows,
    cordonOrder: new CordonOrder(moving, health, recovery),
    placements: new Placements(snapshot, nodeSets, health, moving),
  };
}

class DrainPass {
  readonly #context: DrainContext;
  readonly #poolStates: PoolDrainState[];
  readonly #drains: Map<PoolContext, NodeDrain[]>;
  /**
   * Counts the new nodes that have passed their checks. Taints that were relaxed to PreferNoSchedule stay so until this
   * count changes, or they would flip with every pod.
   */
  readonly #proven: number;
  #paused = false;

  constructor(snapshot: Snapshot, pools: readonly PoolContext[], rollingPools: readonly RollingPool[]) {
    const moving = rollingPools.map(({ pool }) => pool);
    this.#context = assessDrainContext(snapshot, pools, moving);
    this.#poolStates = rollingPools.map((rollingPool) =>
      planPoolDrains(rollingPool, this.#context.placements, this.#context.cordonOrder),
    );
    this.#drains = new Map(
      this.#poolStates.map((poolState) => [poolState.pool, poolState.pool.forced ? [] : drainsOf(poolState)]),
    );
    this.#proven = pools.reduce((sum, { bounds }) => sum + bounds.proven, 0);
  }

  get taintsRelaxedAtCount(): number | undefined {
    return this.#context.placements.needsSoftTaints ? this.#proven : this.#context.snapshot.taintsRelaxedAtCount;
  }

  get #taintStrength(): LeavingTaintStrength {
    const hasNoSurge = this.#poolStates.some(({ pool: { bounds } }) => bounds.size > 0 && bounds.maxSurge === 0);
    return hasNoSurge || this.taintsRelaxedAtCount === this.#proven ? "soft" : "hard";
  }

  run(): Map<PoolContext, DrainReport> {
    const room = this.#evict();
    for (const { pool } of this.#poolStates) stopMakingRoom(pool, room);
    const chosen = this.#select();
    const isMoving = this.#poolStates
      .filter((poolState) => this.#mayEvict(poolState))
      .some(({ pool, started }) =>
        [...started, ...pool.membership.leaving.filter((server) => chosen.has(server))].some(
          (server) => !pool.forced && !isServerEmpty(pool, server),
        ),
      );
    for (const [node, pool] of this.#context.nodeSets.avoided) {
      if (isMoving || nodeStateOf(node))
        ensureNodeState(pool, node, {
          step: "fenced",
          leavingTaint: inServiceTaintOf(pool.snapshot, node, this.#taintStrength),
        });
    }
    return new Map(
      this.#poolStates.map((poolState) => [poolState.pool, this.#finishPool(poolState, chosen, isMoving)]),
    );
  }

  #areNewNodesFailing({ pool, becameUnready }: PoolDrainState): boolean {
    return becameUnready || this.#context.newNodeFailures.failingPools.has(pool) || pool.plan.failure !== undefined;
  }

  #isGateClosed({ pool, gate }: PoolDrainState): boolean {
    return gate === "held" || (gate === "canary" && this.#context.windows.get(pool)?.healthyPods !== 0);
  }

  /** A canary that was started as a successor is moved only once its released pod has left. */
  #mayEvict(poolState: PoolDrainState): boolean {
    return !this.#isGateClosed(poolState) || (poolState.gate === "canary" && surgesOf(poolState.pool).pods.length > 0);
  }

  /** Returns the room that is being made, if any is. */
  #evict(): RoomToMake | undefined {
    const { snapshot, recovery, health, placements } = this.#context;
    const webhookBackends = webhookBackendsOf(snapshot, health, recovery, placements.unschedulableWorkloads);
    const ungated = this.#poolStates.filter((poolState) => !this.#isGateClosed(poolState));
    for (const { pool, started, gate } of this.#poolStates)
      if (gate !== "held") planClaimReplacements(pool, started, health);
    const evicting = this.#poolStates.filter((poolState) => this.#mayEvict(poolState));
    const backlog = new EvictionBacklog(
      evicting.flatMap(({ pool }) => this.#drainsIn(pool)),
      health,
      webhookBackends.singleReplica,
    );
    const taintStrength = this.#taintStrength;
    const halt = this.#haltReasonOf(webhookBackends, taintStrength);
    this.#paused = halt !== undefined;
    if (halt !== undefined) {
      for (const poolState of evicting)
        if (!this.#areNewNodesFailing(poolState) && this.#drainsIn(poolState.pool).length > 0)
          poolState.pool.plan.wait({ reason: halt.reason, describe: () => halt.message });
      return undefined;
    }
    const disruptionChecks = new DisruptionChecks(snapshot, health, recovery, webhookBackends);
    const poolStates = new Map(this.#poolStates.map((poolState) => [poolState.pool, poolState]));
    const claims = planEvictions(
      { ...this.#context, webhookBackends, disruptionChecks, poolStates, taintsAreSoft: taintStrength === "soft" },
      backlog,
    );
    const atLastResort = ungated.filter(({ pool }) => !claims.finishing.freesServerIn(pool));
    if (!this.#mayRecoverByWaiting() && !this.#isEvicting()) {
      this.#emptyOneNodeForRemoval(atLastResort, disruptionChecks);
      if (this.#isEvicting()) return undefined;
    }
    if (atLastResort.length < ungated.length) return undefined;
    const room = this.#findRoomToMake(ungated, disruptionChecks);
    if (room) makeRoom(room, disruptionChecks, claims.scarceRoom);
    return room;
  }

  #isEvicting(): boolean {
    return this.#poolStates.some(({ pool }) => pool.plan.actions.some(({ kind }) => kind === "evict"));
  }

  #mayGainRoom({ pool, emptied, capacityComing }: PoolDrainState): boolean {
    const drains = this.#drainsIn(pool);
    return capacityComing || emptiedNodesBlockScheduling({ pool, drains, emptied }, this.#context.placements);
  }

  #unschedulableMissingPods(): Pod[] {
    const { placements, recovery } = this.#context;
    return placements.unschedulableReplacements.filter((pod) => recovery.missingPods.has(workloadIdOf(pod)));
  }

  /** A run that ends halfway through emptying a node leaves Pending pods that only the rest of that drain can help. */
  #mayRecoverByWaiting(): boolean {
    const missing = this.#context.recovery.missingPods.values().reduce((sum, count) => sum + count, 0);
    if (missing === 0) return false;
    return (
      missing > this.#unschedulableMissingPods().length ||
      this.#poolStates.some((each) => this.#drainsIn(each.pool).some(({ moving }) => moving) || this.#mayGainRoom(each))
    );
  }

  #emptyOneNodeForRemoval(ungated: readonly PoolDrainState[], checks: DisruptionChecks): void {
    const { placements, health } = this.#context;
    const pending = this.#unschedulableMissingPods();
    const { pool, emptied = [] } =
      ungated.find(
        ({ pool, capacityComing }) =>
          !capacityComing && this.#drainsIn(pool).some(({ unschedulable }) => unschedulable.length > 0),
      ) ?? {};
    if (pool)
      emptyOneNodeForRemoval({ pool, drains: this.#drainsIn(pool), emptied }, { placements, health, checks, pending });
  }

  /** Moving a pod twice is the last resort, for when neither a boot nor a removal will bring the room. */
  #findRoomToMake(ungated: readonly PoolDrainState[], checks: DisruptionChecks): RoomToMake | undefined {
    const { placements, health } = this.#context;
    const pools = ungated.map(({ pool }) => pool);
    const pods = [
      ...placements.unschedulableReplacements,
      ...pools.flatMap((pool) => this.#drainsIn(pool).flatMap(({ unschedulable }) => unschedulable)),
    ];
    if (pods.length === 0 || ungated.some((poolState) => this.#mayGainRoom(poolState))) return undefined;
    return findRoomToMake({ pools, placements, health, checks }, pods);
  }

  /** Returns why no pod of any pool may be evicted now, if there is such a reason. */
  #haltReasonOf({ down }: WebhookBackends, taintStrength: LeavingTaintStrength): Problem | undefined {
    const { snapshot, nodeSets, placements, newNodeFailures } = this.#context;
    const failing = this.#poolStates.find((poolState) => this.#areNewNodesFailing(poolState));
    if (failing)
      return {
        reason: failing.pool.plan.failure?.reason ?? (failing.becameUnready ? "NodeNotReady" : "PodsFailingOnNewNodes"),
        message: `the new nodes of pool ${failing.pool.name} to recover, or to be rolled back`,
      };
    if (newNodeFailures.awaitedDependency !== undefined)
      return { reason: "WorkloadNotReady", message: newNodeFailures.awaitedDependency };
    if (down !== undefined)
      return { reason: "WorkloadNotReady", message: `${down}, which serves an admission webhook, to be Ready again` };
    if (placements.isYieldingToPendingPod)
      return { reason: "PodUnschedulable", message: "a Pending pod to be scheduled" };
    if (this.#poolStates.some(({ pool }) => isUndoingSurge(pool)))
      return { reason: "Draining", message: "a single replica's surge to be undone" };
    // Until every old node is tainted, an evicted pod's replacement could be scheduled on one.
    const untainted = nodeSets.awaitingDrain.find(
      (node) => !node.cordoned && leavingTaintOf(node) !== inServiceTaintOf(snapshot, node, taintStrength),
    );
    const pool = untainted && nodeSets.leaving.get(untainted.name);
    return (
      untainted && {
        reason: "Draining",
        message: `node ${untainted.name}${pool ? ` of pool ${pool.name}` : ""} to be tainted`,
      }
    );
  }

  #drainsIn(pool: PoolContext): NodeDrain[] {
    return this.#drains.get(pool) ?? [];
  }

  #select(): Set<Server> {
    const { health, windows, placements } = this.#context;
    const pools = this.#poolStates.map(({ pool }) => pool);
    const spareCapacity = new SpareCapacity(() => placements.newScheduler(), pools, health);
    const chosen = this.#poolStates.flatMap((poolState) => {
      const { pool, drainable, capacityComing, gate, started } = poolState;
      if (pool.forced) return pool.membership.leaving;
      if (
        this.#areNewNodesFailing(poolState) ||
        placements.isYieldingToPendingPod ||
        this.#isGateClosed(poolState) ||
        gate === "finishing"
      )
        return [];
      if (gate === "canary" && started.length > 0) return [];
      if (drainable) {
        return [...drainable].filter(
          (server) => server.nodeState?.step !== "restoring" && !staysInService(pool, server),
        );
      }
      const needsCanary = windows.get(pool)?.healthyPods === 0;
      const servers = selectServers(
        { pool, drains: this.#drainsIn(pool), capacityComing, needsCanary, placements },
        spareCapacity,
        this.#context.cordonOrder,
      );
      return gate === "canary"
        ? [servers.find((server) => !isServerEmpty(pool, server)) ?? servers.slice(0, 1)].flat()
        : servers;
    });
    return new Set(chosen);
  }

  /** Drains the started and chosen servers, keeps the other old ones in service, and returns those that are drained. */
  #reconcileLeavingNodes(poolState: PoolDrainState, chosen: ReadonlySet<Server>, isMoving: boolean): Server[] {
    const { pool } = poolState;
    const started = new Set(poolState.started);
    // A pause or an approval may last for days, so an idle pool's nodes get only the PreferNoSchedule taint.
    const taintStrength = isMoving || poolState.gate === "free" ? this.#taintStrength : "soft";
    const drained: Server[] = [];
    for (const server of pool.membership.leaving) {
      if (started.has(server) || chosen.has(server)) {
        if (cordonAndDrain(pool, server) && !waitForClaimReplacement(pool, server)) drained.push(server);
        continue;
      }
      const isTainted = isUp(server) && (isMoving || leavingTaintOf(server.node) !== undefined);
      keepInService(pool, server, isTainted ? taintStrength : undefined);
    }
    return drained;
  }

  #finishPool(poolState: PoolDrainState, chosen: ReadonlySet<Server>, isMoving: boolean): DrainReport {
    const { recovery, windows, placements, nodeSets } = this.#context;
    const { pool, emptied } = poolState;
    const drains = this.#drainsIn(pool);
    const mustRemoveNow = emptiedNodesBlockScheduling({ pool, drains, emptied }, placements);
    const drained = this.#reconcileLeavingNodes(poolState, chosen, isMoving);
    const inFlight = recovery.inFlight.get(pool) ?? 0;
    const isHeldUp = this.#paused && drains.some(({ pods }) => pods.length > 0);
    const { healthyPods, canary } = windows.get(pool) ?? {};
    if (canary) awaitCanary(pool, canary);
    return {
      drains,
      drained: drained.filter(
        (server) => mustRemoveNow || !isUp(server) || !recovery.nodesKeptForRollback.has(server.node.name),
      ),
      inFlight,
      newNodesFailing: this.#areNewNodesFailing(poolState),
      noPodsMoving: inFlight === 0 && !isHeldUp && !canary && !drains.some(({ moving }) => moving),
      mustRemoveNow,
      healthyPods,
      isCanarySoaking: canary !== undefined || drains.some(({ soaking }) => soaking),
      nodeSets,
      placements,
    };
  }
}

/** `pools` also has the pools that are opening, closing or stopping, since pods should avoid their old nodes too. */
export function planDrains(
  snapshot: Snapshot,
  pools: readonly PoolContext[],
  rollingPools: readonly RollingPool[],
): { reports: Map<PoolContext, DrainReport>; taintsRelaxedAtCount: number | undefined } {
  if (rollingPools.length === 0) return { reports: new Map(), taintsRelaxedAtCount: snapshot.taintsRelaxedAtCount };
  const pass = new DrainPass(snapshot, pools, rollingPools);
  return { reports: pass.run(), taintsRelaxedAtCount: pass.taintsRelaxedAtCount };
}
