/** One pass over the old nodes of all pools, which share workloads, budgets and room. */
import { type Fence, fenceOf, markOf } from "../../model/node-state.ts";
import { holdBack, isVacant, sendOff } from "../scale-down/leaving-nodes.ts";
import { staysInService } from "../scale-down/local-data.ts";
import { type Pool, pose } from "../pool-context.ts";
import { isUp, type Server } from "../pool-members.ts";
import type { Snapshot } from "../snapshot.ts";
import { Backlog, Drain } from "./eviction-backlog.ts";
import { hasClaimsToReplace, planClaims } from "./volume-claims.ts";
import { planEvictions } from "./evictions.ts";
import { judgeNewNodes, type Suspicion } from "./failing-pods.ts";
import { drainsOf, type Front, frontOf, type Mover } from "./pool-drain-state.ts";
import { Gates } from "./disruption-checks.ts";
import { type Guards, guardsOf } from "./webhook-backends.ts";
import { Health } from "./workload-health.ts";
import { Places } from "./placements.ts";
import { type Recovery, trackRecovery } from "./workload-recovery.ts";
import { RoomLedger, selectServers } from "./node-selection.ts";
import { surgesOf } from "./singleton-surge.ts";
import { type Terrain, terrainOf } from "./node-sets.ts";
import { areInTheWay, vacateOne } from "./remove-first.ts";
import { awaitCanary, type Window, windowsOf } from "./slow-start.ts";

export interface DrainReport {
  readonly drains: readonly Drain[];
  /** Servers that are empty, with their hooks done, and that nothing is known to need. */
  readonly drained: readonly Server[];
  /** Pods that are on their way. */
  readonly inFlight: number;
  /** Something on the new nodes is failing. */
  readonly alarmed: boolean;
  /** No pod is moving or about to. */
  readonly still: boolean;
  /** Drained nodes must go at once, to give some pod a place. */
  readonly urgent: boolean;
  /** Healthy pods on the new image; undefined where it is not on trial. */
  readonly evidence: number | undefined;
  /** Pods wait until the first ones on the new nodes have stayed healthy for `canarySoak`. */
  readonly isCanarySoaking: boolean;
  readonly terrain: Terrain;
}

/** What every step of a pass reads. */
interface Scene {
  readonly snapshot: Snapshot;
  readonly terrain: Terrain;
  readonly health: Health;
  readonly recovery: Recovery;
  readonly suspicion: Suspicion;
  readonly windows: ReadonlyMap<Pool, Window>;
  readonly places: Places;
}

function sceneOf(snapshot: Snapshot, pools: readonly Pool[], moving: readonly Pool[]): Scene {
  const terrain = terrainOf(snapshot, pools);
  const health = new Health(snapshot);
  const suspicion = judgeNewNodes({ snapshot, terrain }, moving);
  const recovery = trackRecovery({ snapshot, terrain }, health, moving);
  const windows = windowsOf(moving, recovery);
  return {
    snapshot,
    terrain,
    health,
    recovery,
    suspicion,
    windows,
    places: new Places(snapshot, terrain, health, moving),
  };
}

class Pass {
  readonly #scene: Scene;
  readonly #fronts: Front[];
  readonly #drains: Map<Pool, Drain[]>;
  /** The fences stay soft until the next new node is proven, or they would change with every pod. */
  readonly #proven: number;
  #paused = false;

  constructor(snapshot: Snapshot, pools: readonly Pool[], movers: readonly Mover[]) {
    const moving = movers.map(({ pool }) => pool);
    this.#scene = sceneOf(snapshot, pools, moving);
    this.#fronts = movers.map((mover) => frontOf(mover, this.#scene.places));
    this.#drains = new Map(this.#fronts.map((front) => [front.pool, front.pool.forced ? [] : drainsOf(front)]));
    this.#proven = pools.reduce((sum, { bounds }) => sum + bounds.proven, 0);
  }

  get easedAt(): number | undefined {
    return this.#scene.places.wantsSoftFences ? this.#proven : this.#scene.snapshot.easedAt;
  }

  get #fence(): Fence {
    const hasNoSurge = this.#fronts.some(({ pool: { bounds } }) => bounds.size > 0 && bounds.maxSurge === 0);
    return hasNoSurge || this.easedAt === this.#proven ? "soft" : "hard";
  }

  run(): Map<Pool, DrainReport> {
    this.#evict();
    const chosen = this.#select();
    const isMoving = this.#fronts
      .filter((front) => !this.#isHeld(front))
      .some(({ pool, started }) =>
        [...started, ...pool.roster.leaving.filter((server) => chosen.has(server))].some(
          (server) => !pool.forced && !isVacant(pool, server),
        ),
      );
    for (const [node, pool] of this.#scene.terrain.avoided) {
      if (isMoving || markOf(node)) pose(pool, node, { step: "fenced", fence: this.#fence });
    }
    return new Map(this.#fronts.map((front) => [front.pool, this.#depart(front, chosen, isMoving)]));
  }

  #isAlarmed({ pool, relapsed }: Front): boolean {
    return relapsed || this.#scene.suspicion.alarmed.has(pool) || pool.plan.failure !== undefined;
  }

  #isHeld({ pool, leash }: Front): boolean {
    return leash === "held" || (leash === "canary" && this.#scene.windows.get(pool)?.evidence !== 0);
  }

  #evict(): void {
    const { snapshot, recovery, places, health } = this.#scene;
    const guards = guardsOf(snapshot, health, recovery);
    const free = this.#fronts.filter((front) => !this.#isHeld(front));
    for (const { pool, started, leash } of this.#fronts) if (leash !== "held") planClaims(pool, started, health);
    // A canary that was started as a successor is moved only once its released pod has left.
    const finishing = this.#fronts.filter((front) => front.leash === "canary" && surgesOf(front.pool).pods.length > 0);
    const backlog = new Backlog(
      [...new Set([...free, ...finishing])].flatMap(({ pool }) => this.#drainsIn(pool)),
      health,
      guards.sole,
    );
    const fence = this.#fence;
    const halt = this.#haltOf(guards, fence);
    this.#paused = halt !== undefined;
    if (halt !== undefined) {
      for (const front of free)
        if (!this.#isAlarmed(front) && this.#drainsIn(front.pool).length > 0)
          front.pool.plan.wait({ describe: () => halt });
      return;
    }
    const gates = new Gates(snapshot, health, recovery);
    const fronts = new Map(this.#fronts.map((front) => [front.pool, front]));
    planEvictions({ ...this.#scene, guards, gates, fronts, fencesAreSoft: fence === "soft" }, backlog);
    if (
      recovery.short.size > 0 ||
      this.#fronts.some(({ pool }) => pool.plan.actions.some(({ kind }) => kind === "evict"))
    ) {
      return;
    }
    const front = free.find(
      ({ pool, roomComing }) => !roomComing && this.#drainsIn(pool).some(({ homeless }) => homeless.length > 0),
    );
    if (front)
      vacateOne({ pool: front.pool, drains: this.#drainsIn(front.pool), emptied: front.vacant }, places, health);
  }

  /** What keeps every pod of every pool where it is. */
  #haltOf({ down }: Guards, fence: Fence): string | undefined {
    const { terrain, places, suspicion } = this.#scene;
    const alarmed = this.#fronts.find((front) => this.#isAlarmed(front));
    if (alarmed) return `the new nodes of pool ${alarmed.pool.name} to recover, or to be rolled back`;
    if (suspicion.awaitedDependency !== undefined) return suspicion.awaitedDependency;
    if (down !== undefined) return `${down}, which serves an admission webhook, to be Ready again`;
    if (places.isRelieving) return "a Pending pod to take its place";
    // Until every old node is fenced, a pod that we evict could land on one.
    const open = terrain.waiting.find((node) => !node.cordoned && fenceOf(node) !== fence);
    const pool = open && terrain.leaving.get(open.name);
    return open && `node ${open.name}${pool ? ` of pool ${pool.name}` : ""} to be fenced`;
  }

  #drainsIn(pool: Pool): Drain[] {
    return this.#drains.get(pool) ?? [];
  }

  #select(): Set<Server> {
    const { health, windows, places } = this.#scene;
    const pools = this.#fronts.map(({ pool }) => pool);
    const ledger = new RoomLedger(() => places.freshLanding(), pools, health);
    const chosen = this.#fronts.flatMap((front) => {
      const { pool, permitted, roomComing, leash, started } = front;
      if (pool.forced) return pool.roster.leaving;
      if (this.#isAlarmed(front) || places.isRelieving || this.#isHeld(front) || leash === "finishing") return [];
      if (leash === "canary" && started.length > 0) return [];
      if (permitted) {
        return [...permitted].filter((server) => server.mark?.step !== "restoring" && !staysInService(pool, server));
      }
      const needsCanary = windows.get(pool)?.evidence === 0;
      const servers = selectServers({ pool, drains: this.#drainsIn(pool), roomComing, needsCanary }, ledger);
      return leash === "canary"
        ? [servers.find((server) => !isVacant(pool, server)) ?? servers.slice(0, 1)].flat()
        : servers;
    });
    return new Set(chosen);
  }

  #depart(front: Front, chosen: ReadonlySet<Server>, isMoving: boolean): DrainReport {
    const { recovery, windows, places, terrain } = this.#scene;
    const { pool, vacant } = front;
    const started = new Set(front.started);
    const drains = this.#drainsIn(pool);
    const urgent = areInTheWay({ pool, drains, emptied: vacant }, places);
    // People may keep it waiting for days.
    const fence = isMoving || front.leash === "free" ? this.#fence : "soft";
    const drained = pool.roster.leaving.filter((server) => {
      if (started.has(server) || chosen.has(server)) return sendOff(pool, server) && !hasClaimsToReplace(pool, server);
      const isFenced = isUp(server) && (isMoving || fenceOf(server.node) !== undefined);
      holdBack(pool, server, isFenced ? fence : undefined);
      return false;
    });
    const inFlight = recovery.inFlight.get(pool) ?? 0;
    const isHeldUp = this.#paused && drains.some(({ pods }) => pods.length > 0);
    const { evidence, canary } = windows.get(pool) ?? {};
    if (canary) awaitCanary(pool, canary);
    return {
      drains,
      drained: drained.filter((server) => urgent || !isUp(server) || !recovery.needed.has(server.node.name)),
      inFlight,
      alarmed: this.#isAlarmed(front),
      still: inFlight === 0 && !isHeldUp && !canary && !drains.some(({ moving }) => moving),
      urgent,
      evidence,
      isCanarySoaking: canary !== undefined || drains.some(({ soaking }) => soaking),
      terrain,
    };
  }
}

/** `pools` also has those that are opening, closing or stopping, whose old nodes are no place for pods either. */
export function planDrains(
  snapshot: Snapshot,
  pools: readonly Pool[],
  movers: readonly Mover[],
): { reports: Map<Pool, DrainReport>; easedAt: number | undefined } {
  if (movers.length === 0) return { reports: new Map(), easedAt: snapshot.easedAt };
  const pass = new Pass(snapshot, pools, movers);
  return { reports: pass.run(), easedAt: pass.easedAt };
}
