/** Picks the pods that leave now. */
import type { Pod } from "../../model/cluster.ts";
import { podId } from "../../model/pods.ts";
import type { Pool } from "../pool.ts";
import type { Snapshot } from "../snapshot.ts";
import type { Backlog, Drain, Entry } from "./backlog.ts";
import type { Front } from "./front.ts";
import { budgetsFor, type Gates } from "./gates.ts";
import type { Guards } from "./guards.ts";
import { type Hold, isStuck } from "./holds.ts";
import type { Places } from "./places.ts";
import { prioritize, type Queue } from "./priority.ts";
import { hasSettledPod, type Recovery } from "./recovery.ts";
import { surgeableSingleton, surgeKey } from "./surges.ts";
import type { Terrain } from "./terrain.ts";
import { ignoresCordons } from "./treatment.ts";
import { widthFor, type Window } from "./window.ts";

/** More would only queue in the scheduler, where our view of free places grows stale. */
const MAX_UNBOUND = 500;

const MAX_YIELD_MS = 250;

export interface EvictionScene {
  readonly snapshot: Snapshot;
  readonly terrain: Terrain;
  readonly recovery: Recovery;
  readonly guards: Guards;
  readonly gates: Gates;
  readonly places: Places;
  readonly windows: ReadonlyMap<Pool, Window>;
  readonly fronts: ReadonlyMap<Pool, Front>;
  readonly fencesAreSoft: boolean;
}

export function evict({ plan, snapshot }: Pool, pod: Pod): void {
  const [budget] = budgetsFor(snapshot, pod);
  plan.act({ kind: "evict", key: `pod ${pod.uid}`, reason: `evicting pod ${podId(pod)}`, pod, budget });
}

export function deletePod({ plan }: Pool, pod: Pod): void {
  plan.act({ kind: "deletePod", key: `pod ${pod.uid}`, reason: `deleting pod ${podId(pod)}`, pod });
}

class Dispatcher {
  readonly #scene: EvictionScene;
  /** By pool, the one node whose pods may go to other old nodes. */
  readonly #foremost = new Map<Pool, Drain>();
  #sent = 0;
  #advanced = 0;
  /** A webhook's only pod is leaving, or the longest chain is about to need the control plane. */
  #isYielding = false;

  constructor(scene: EvictionScene, { drains }: Backlog) {
    this.#scene = scene;
    for (const drain of drains.toReversed()) {
      if (drain.pods.length > 0 && !drain.stalled) this.#foremost.set(drain.pool, drain);
    }
  }

  advance(queue: Queue): void {
    this.#advanced++;
    let waitsItsTurn: Hold | undefined;
    for (const entry of queue.entries) {
      const hold = waitsItsTurn ?? this.#send(entry, queue);
      if (!hold) continue;
      entry.drain.hold(entry.pod, hold);
      if (!waitsItsTurn) this.#keepWindowFor(entry, hold);
      // An operator that refuses an eviction may be restarting that pod itself, and no budget would pace the others.
      const holdsTheRest = hold.kind === "refused" && budgetsFor(this.#scene.snapshot, entry.pod).length === 0;
      if (holdsTheRest || (!isStuck(hold) && hold.kind !== "last")) waitsItsTurn = hold;
    }
  }

  /** Or shorter chains would get ahead in the instant before this budget's status catches up. */
  #keepWindowFor({ drain: { pool } }: Entry, hold: Hold): void {
    const room = hold.kind === "budgetInUse" ? this.#scene.gates.imminentRoom(hold.budget) : 0;
    const window = this.#scene.windows.get(pool);
    if (window) window.used += room;
    if (room > 0 && this.#advanced === 1) this.#isYielding = !pool.plan.elapses("longest chain", MAX_YIELD_MS);
  }

  #send(entry: Entry, queue: Queue): Hold | undefined {
    const { gates, snapshot, windows } = this.#scene;
    const { pod, drain } = entry;
    const { pool } = drain;
    if (this.#isOursToDelete(entry, queue)) {
      deletePod(pool, pod);
      return undefined;
    }
    const singleton =
      pod.ready && pool.spec.rollout.surgeSingletons ? surgeableSingleton(snapshot.cluster, pod) : undefined;
    const hold =
      (singleton ? undefined : (gates.holdOf(entry, queue) ?? this.#orderHold(entry, queue))) ??
      this.#windowHold(entry, queue) ??
      this.#placeHold(entry);
    if (hold) return hold;
    const window = pod.ready ? windows.get(pool) : undefined;
    if (window) window.used++;
    this.#sent++;
    drain.hold(pod, { kind: singleton ? "turn" : "terminating" });
    if (singleton) {
      const reason = `giving ${singleton.id} a second replica`;
      pool.plan.act({ kind: "surge", key: surgeKey(singleton), reason, workload: singleton, pod });
      return undefined;
    }
    this.#isYielding ||= this.#scene.guards.sole.has(queue.replicas.id);
    gates.pass(pod, queue);
    evict(pool, pod);
    return undefined;
  }

  /** We moved it to a node that is now given up, it never came up there, and its budget cannot tell. */
  #isOursToDelete({ pod, drain }: Entry, { replicas }: Queue): boolean {
    const { refusals, moves } = this.#scene.snapshot.traffic;
    const isOurs = !drain.server.established && moves.has(replicas.id);
    return isOurs && !pod.ready && refusals.get(pod.uid)?.by === "budget";
  }

  #orderHold({ pod, drain }: Entry, queue: Queue): Hold | undefined {
    const { guards, gates, recovery, snapshot, fronts } = this.#scene;
    const { id } = queue.replicas;
    if (guards.all.has(id) && pod.ready) {
      if (gates.isDisturbed(queue)) return { kind: "turn" };
      const isCalm = this.#sent === 0 && recovery.short.size === 0 && snapshot.traffic.evicted.size === 0;
      if (guards.sole.has(id) && !isCalm) return { kind: "last" };
    }
    if (!ignoresCordons(pod)) return undefined;
    // The scheduler would pick an empty old node, perhaps one that is being removed.
    const lure = [...fronts].some(
      ([{ roster }, { vacant }]) =>
        roster.departing.length > 0 || (vacant.length > 0 && drain.server.group.can.removeByName),
    );
    return lure ? { kind: "last" } : undefined;
  }

  #windowHold({ pod, drain: { pool } }: Entry, queue: Queue): Hold | undefined {
    const { windows, gates, places, snapshot, terrain } = this.#scene;
    if (this.#isYielding || this.#sent + places.unbound + snapshot.traffic.evicted.size >= MAX_UNBOUND) {
      return { kind: "evidence" };
    }
    const window = windows.get(pool);
    if (!window || !pod.ready) return undefined;
    if (window.used >= widthFor(window.evidence)) return { kind: "evidence" };
    // Each workload sends one pod ahead, as an image can break one and spare the rest.
    return gates.isDisturbed(queue) && !hasSettledPod(queue.replicas.pods, terrain, pool)
      ? { kind: "turn" }
      : undefined;
  }

  #placeHold({ pod, drain }: Entry): Hold | undefined {
    const { places, fronts, fencesAreSoft } = this.#scene;
    if (!pod.owner || places.reserve(pod)) return undefined;
    const { pool } = drain;
    const gainsByIt = pool.bounds.unordered > 0 || (pool.plan.mission.goal.avoid ?? []).length > 0;
    const roomComing = fronts.get(pool)?.roomComing ?? false;
    const maySpill = gainsByIt && !roomComing && this.#foremost.get(pool) === drain;
    if (maySpill && places.reserveOnOldNode(pod)) return fencesAreSoft ? undefined : { kind: "evidence" };
    drain.homeless.push(pod);
    return { kind: "noPlace", roomComing, explain: () => places.explain(pod) };
  }
}

export function planEvictions(scene: EvictionScene, backlog: Backlog): void {
  const { snapshot, terrain, windows, guards } = scene;
  const needsCanary = windows.values().some(({ evidence }) => evidence === 0);
  const queues = prioritize({ cluster: snapshot.cluster, leaving: terrain.leaving }, backlog.queues, needsCanary);
  const isSoleGuard = ({ replicas }: Queue): boolean => guards.sole.has(replicas.id);
  const dispatcher = new Dispatcher(scene, backlog);
  for (const queue of queues) if (!isSoleGuard(queue)) dispatcher.advance(queue);
  for (const queue of queues) if (isSoleGuard(queue)) dispatcher.advance(queue);
}
