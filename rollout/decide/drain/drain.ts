/** One pass over the old nodes of all pools, which share workloads, budgets and room. */
import { type Fence, fenceOf, markOf } from "../../marks.ts";
import { nextOfControlPlane } from "../control-plane/turns.ts";
import { holdBack, isVacant, sendOff } from "../departures.ts";
import type { Growth } from "../growth.ts";
import { type Pool, pose } from "../pool.ts";
import { goesAlone, hasNode, isStarted, isUp, type NodeServer, type Server } from "../roster.ts";
import type { Snapshot } from "../snapshot.ts";
import type { Leash } from "../steering.ts";
import { Backlog, Drain } from "./backlog.ts";
import { permittedWithoutProof } from "./before-proof.ts";
import { type Outlook, planEvictions } from "./evictions.ts";
import { Gates } from "./gates.ts";
import { type Guards, guardsOf } from "./guards.ts";
import { Health } from "./health.ts";
import { Places } from "./places.ts";
import { type Recovery, trackRecovery } from "./recovery.ts";
import { RoomLedger, selectServers } from "./selection.ts";
import { type Terrain, terrainOf } from "./terrain.ts";
import { areInTheWay, vacateOne } from "./vacating.ts";
import { type Window, windowsOf } from "./window.ts";

/** A pool that is moving, with what has been decided about its new nodes. */
export interface Mover {
  readonly pool: Pool;
  readonly growth: Growth;
  readonly relapsed: boolean;
  readonly leash: Leash;
}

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
}

interface Front extends Mover, Outlook {
  readonly permitted: ReadonlySet<Server> | undefined;
  /** Started, and to stay so. */
  readonly started: readonly Server[];
  readonly vacant: readonly NodeServer[];
}

function frontOf(mover: Mover, places: Places): Front {
  const { pool, growth } = mover;
  const { roster, bounds } = pool;
  const unproven = permittedWithoutProof(pool, growth);
  const permitted = pool.spec.controlPlane && !pool.forced ? nextOfControlPlane(pool, growth, unproven) : unproven;
  const started = roster.leaving.filter(
    (server) => isStarted(server) && (permitted?.has(server) ?? true) && !places.reopened.has(server.node?.name ?? ""),
  );
  const vacant = started.filter(hasNode).filter((server) => server.node.cordoned && isVacant(pool, server));
  const freesSlot = roster.departing.length > 0 || (bounds.removable > 0 && vacant.some(goesAlone));
  const roomComing = growth === "growing" || bounds.booting > 0 || (bounds.unordered > 0 && freesSlot);
  return { ...mover, permitted, started, vacant, emptied: vacant.length, roomComing };
}

const drainsOf = ({ pool, started }: Front): Drain[] =>
  started
    .filter(hasNode)
    .filter(({ node, mark, member }) => node.cordoned && mark?.step !== "preDrain" && member.status !== "off")
    .map((server) => new Drain(pool, server));

class Pass {
  readonly #snapshot: Snapshot;
  readonly #terrain: Terrain;
  readonly #health: Health;
  readonly #recovery: Recovery;
  readonly #windows: Map<Pool, Window>;
  readonly #places: Places;
  readonly #fronts: Front[];
  readonly #drains: Map<Pool, Drain[]>;
  /** The fences stay soft until the next new node is proven, or they would change with every pod. */
  readonly #proven: number;
  #paused = false;

  constructor(snapshot: Snapshot, pools: readonly Pool[], movers: readonly Mover[]) {
    const moving = movers.map(({ pool }) => pool);
    this.#snapshot = snapshot;
    this.#terrain = terrainOf(snapshot, pools);
    this.#health = new Health(snapshot);
    this.#recovery = trackRecovery({ snapshot, terrain: this.#terrain, health: this.#health }, moving);
    this.#windows = windowsOf(moving, this.#recovery);
    this.#places = new Places(snapshot, this.#terrain, this.#health, moving);
    this.#fronts = movers.map((mover) => frontOf(mover, this.#places));
    this.#drains = new Map(this.#fronts.map((front) => [front.pool, front.pool.forced ? [] : drainsOf(front)]));
    this.#proven = pools.reduce((sum, { bounds }) => sum + bounds.proven, 0);
  }

  get easedAt(): number | undefined {
    return this.#places.wantsSoftFences ? this.#proven : this.#snapshot.easedAt;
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
    for (const [node, pool] of this.#terrain.avoided) {
      if (isMoving || markOf(node)) pose(pool, node, { step: "fenced", fence: this.#fence });
    }
    return new Map(this.#fronts.map((front) => [front.pool, this.#depart(front, chosen, isMoving)]));
  }

  #isAlarmed({ pool, relapsed }: Front): boolean {
    return relapsed || this.#recovery.alarmed.has(pool) || pool.plan.failure !== undefined;
  }

  #isHeld({ pool, leash }: Front): boolean {
    return leash === "held" || (leash === "canary" && this.#windows.get(pool)?.evidence !== 0);
  }

  #evict(): void {
    const [snapshot, terrain, recovery, places, health] = [
      this.#snapshot,
      this.#terrain,
      this.#recovery,
      this.#places,
      this.#health,
    ];
    const guards = guardsOf(snapshot, health, recovery);
    const free = this.#fronts.filter((front) => !this.#isHeld(front));
    const backlog = new Backlog(
      free.flatMap(({ pool }) => this.#drainsIn(pool)),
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
    const outlooks = new Map(this.#fronts.map((front) => [front.pool, front]));
    const windows = this.#windows;
    const fencesAreSoft = fence === "soft";
    planEvictions({ snapshot, terrain, recovery, guards, gates, places, windows, outlooks, fencesAreSoft }, backlog);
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
    const alarmed = this.#fronts.find((front) => this.#isAlarmed(front));
    if (alarmed) return `the new nodes of pool ${alarmed.pool.name} to recover, or to be rolled back`;
    if (down !== undefined) return `${down}, which serves an admission webhook, to be Ready again`;
    if (this.#places.isRelieving) return "a Pending pod to take its place";
    // Until every old node is fenced, a pod that we evict could land on one.
    const open = this.#terrain.waiting.find((node) => !node.cordoned && fenceOf(node) !== fence);
    const pool = open && this.#terrain.leaving.get(open.name);
    return open && `node ${open.name}${pool ? ` of pool ${pool.name}` : ""} to be fenced`;
  }

  #drainsIn(pool: Pool): Drain[] {
    return this.#drains.get(pool) ?? [];
  }

  #select(): Set<Server> {
    const pools = this.#fronts.map(({ pool }) => pool);
    const ledger = new RoomLedger(() => this.#places.freshLanding(), pools, this.#health);
    const chosen = this.#fronts.flatMap((front) => {
      const { pool, permitted, roomComing, leash, started } = front;
      if (pool.forced) return pool.roster.leaving;
      if (this.#isAlarmed(front) || this.#places.isRelieving || this.#isHeld(front) || leash === "finishing") return [];
      if (leash === "canary" && started.length > 0) return [];
      if (permitted) return [...permitted].filter(({ mark }) => mark?.step !== "restoring");
      const needsCanary = this.#windows.get(pool)?.evidence === 0;
      const servers = selectServers({ pool, drains: this.#drainsIn(pool), roomComing, needsCanary }, ledger);
      return leash === "canary"
        ? [servers.find((server) => !isVacant(pool, server)) ?? servers.slice(0, 1)].flat()
        : servers;
    });
    return new Set(chosen);
  }

  #depart(front: Front, chosen: ReadonlySet<Server>, isMoving: boolean): DrainReport {
    const { pool, vacant } = front;
    const started = new Set(front.started);
    const drains = this.#drainsIn(pool);
    const urgent = areInTheWay({ pool, drains, emptied: vacant }, this.#places);
    // People may keep it waiting for days.
    const fence = isMoving || front.leash === "free" ? this.#fence : "soft";
    const drained = pool.roster.leaving.filter((server) => {
      if (started.has(server) || chosen.has(server)) return sendOff(pool, server);
      const isFenced = isUp(server) && (isMoving || fenceOf(server.node) !== undefined);
      holdBack(pool, server, isFenced ? fence : undefined);
      return false;
    });
    const inFlight = this.#recovery.inFlight.get(pool) ?? 0;
    const isHeldUp = this.#paused && drains.some(({ pods }) => pods.length > 0);
    return {
      drains,
      drained: drained.filter((server) => urgent || !isUp(server) || !this.#recovery.needed.has(server.node.name)),
      inFlight,
      alarmed: this.#isAlarmed(front),
      still: inFlight === 0 && !isHeldUp && !drains.some(({ moving }) => moving),
      urgent,
      evidence: this.#windows.get(pool)?.evidence,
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
