/** Picks the pods that leave now. */
import type { Pod, Workload } from "../../model/cluster.ts";
import { isHealthy, podId } from "../../model/pods.ts";
import { dataUsedBy, localDataOf } from "../scale-down/local-data.ts";
import type { Pool } from "../pool-context.ts";
import type { Snapshot } from "../snapshot.ts";
import type { Backlog, Drain, Entry } from "./eviction-backlog.ts";
import type { Front } from "./pool-drain-state.ts";
import { budgetsFor, forbidsEviction, type Gates } from "./disruption-checks.ts";
import type { Guards } from "./webhook-backends.ts";
import type { Health } from "./workload-health.ts";
import { type Hold, isStuck } from "./eviction-blockers.ts";
import type { Places } from "./placements.ts";
import { prioritize, type Queue } from "./eviction-order.ts";
import type { Recovery } from "./workload-recovery.ts";
import { releasePod, surgedSingleton } from "./singleton-surge.ts";
import type { Terrain } from "./node-sets.ts";
import { ignoresCordons } from "./drain-rules.ts";
import { hasSoaked, haveNodesSoaked, widthFor, type Window } from "./slow-start.ts";

/** More would only queue in the scheduler, where our view of free places grows stale. */
const MAX_UNBOUND = 500;

const MAX_YIELD_MS = 250;

export interface EvictionScene {
  readonly snapshot: Snapshot;
  readonly terrain: Terrain;
  readonly health: Health;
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
  /** A pod whose move harms nobody will go in a moment. */
  #hasHarmlessCanary = false;
  /** Namespaces in which a pod with storage is on its way. A store may be made of several workloads. */
  readonly #movingStores: Set<string>;

  constructor(scene: EvictionScene, { drains }: Backlog) {
    const { recovery, snapshot } = scene;
    this.#scene = scene;
    const away = [...recovery.short.keys()].flatMap((id) => snapshot.traffic.moves.get(id)?.departed.at(-1) ?? []);
    const stores = away.filter(({ claims, hostDirectories }) => claims.length + hostDirectories.length > 0);
    this.#movingStores = new Set(stores.map(({ namespace }) => namespace));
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
      this.#hasHarmlessCanary ||= queue.risk < 1 && hold.kind === "budgetInUse";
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
    const { pod, drain } = entry;
    const { pool } = drain;
    const data = dataUsedBy(pool, pod, localDataOf(pool).kept);
    if (data) return { kind: "localData", data };
    if (this.#isOursToDelete(entry, queue)) {
      deletePod(pool, pod);
      return undefined;
    }
    if (this.#scene.snapshot.traffic.released.has(pod.uid)) return this.#evictReleased(entry, queue);
    if (this.#scene.fronts.get(pool)?.leash === "canary" && this.#scene.windows.get(pool)?.evidence)
      return { kind: "last" };
    if (this.#isStartingSingleton(entry, queue)) return { kind: "turn" };
    const singleton = this.#singletonOf(entry);
    return singleton ? this.#release(entry, queue, singleton) : this.#evict(entry, queue);
  }

  /** It may be Ready by the time that an eviction arrives, so it is left to start, and then gets a successor. */
  #isStartingSingleton({ pod, drain: { pool, server } }: Entry, { replicas }: Queue): boolean {
    const { cluster, traffic } = this.#scene.snapshot;
    const { rollout } = pool.spec;
    if (pod.ready || replicas.live > 1 || !server.established || !server.node.ready) return false;
    if (traffic.history.setbacks.has(pod.uid) || !surgedSingleton(cluster, rollout, pod)) return false;
    return !pool.plan.hasCome(pod.createdAt + rollout.readyTimeout);
  }

  /** The Deployment that gets a successor for this pod first. */
  #singletonOf({ pod, drain: { pool } }: Entry): Workload | undefined {
    const { snapshot } = this.#scene;
    if (!pod.ready || budgetsFor(snapshot, pod).some(forbidsEviction)) return undefined;
    return surgedSingleton(snapshot.cluster, pool.spec.rollout, pod);
  }

  #release(entry: Entry, queue: Queue, singleton: Workload): Hold | undefined {
    const hold =
      this.#scene.gates.holdOfRelease(entry, queue) ?? this.#windowHold(entry, queue) ?? this.#placeHold(entry);
    if (hold) return hold;
    this.#count(entry, "successor");
    releasePod(entry.drain.pool, entry.pod, singleton);
    return undefined;
  }

  /** Its successor has its place, and counts in the window already. */
  #evictReleased(entry: Entry, queue: Queue): Hold | undefined {
    const { pod, drain } = entry;
    const hold = this.#successorHold(entry, queue) ?? this.#scene.gates.holdOf(entry, queue);
    if (hold) return hold;
    drain.hold(pod, { kind: "terminating" });
    this.#scene.gates.pass(pod, queue);
    evict(drain.pool, pod);
    return undefined;
  }

  #evict(entry: Entry, queue: Queue): Hold | undefined {
    const { gates, guards } = this.#scene;
    const { pod, drain } = entry;
    const discards = dataUsedBy(drain.pool, pod, localDataOf(drain.pool).discarded) !== undefined;
    const hold =
      (discards ? this.#discardHold(entry, queue) : undefined) ??
      gates.holdOf(entry, queue) ??
      this.#orderHold(entry, queue) ??
      this.#windowHold(entry, queue) ??
      (discards || queue.risk >= 2 ? this.#harmHold(entry) : undefined) ??
      this.#placeHold(entry);
    if (hold) return hold;
    this.#count(entry, "terminating");
    this.#isYielding ||= guards.sole.has(queue.replicas.id);
    if (discards) this.#movingStores.add(pod.namespace);
    gates.pass(pod, queue);
    evict(drain.pool, pod);
    return undefined;
  }

  #count({ pod, drain }: Entry, next: "successor" | "terminating"): void {
    const window = pod.ready ? this.#scene.windows.get(drain.pool) : undefined;
    if (window) window.used++;
    this.#sent++;
    drain.hold(pod, { kind: next });
  }

  /** The released pod stays through its successor's `canarySoak`, so that an image that fails late takes nothing down. */
  #successorHold({ pod, drain: { pool } }: Entry, { replicas }: Queue): Hold | undefined {
    const { snapshot, terrain, windows, health } = this.#scene;
    if (!pod.ready || !snapshot.cluster.workloads.get(replicas.id)?.replicas) return undefined;
    const successors = [...replicas.pods].filter(
      (other) => isHealthy(other) && !health.isEvicted(other) && !snapshot.traffic.released.has(other.uid),
    );
    if (successors.length === 0) return { kind: "successor" };
    const isTrusted = (other: Pod): boolean => !terrain.fresh.has(other.nodeName ?? "") || hasSoaked(pool, other);
    return !windows.has(pool) || successors.some(isTrusted) ? undefined : { kind: "canarySoak" };
  }

  #discardHold({ pod }: Entry, queue: Queue): Hold | undefined {
    const isAnotherMoving = pod.ready && this.#movingStores.has(pod.namespace);
    return this.#scene.gates.holdOfDiscard(pod, queue) ?? (isAnotherMoving ? { kind: "turn" } : undefined);
  }

  /** A move that takes a workload down, or gives its data up, comes only after the image has proved itself. */
  #harmHold({ pod, drain: { pool } }: Entry): Hold | undefined {
    if (!pod.ready || this.#scene.windows.get(pool)?.evidence !== 0) return undefined;
    if (this.#hasHarmlessCanary) return { kind: "evidence" };
    return haveNodesSoaked(pool) ? undefined : { kind: "canarySoak" };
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
    if (window.canary) return { kind: "canarySoak" };
    if (window.used >= widthFor(window.evidence)) return { kind: "evidence" };
    // Each workload sends one pod ahead, as an image can break one and spare the rest.
    if (!snapshot.traffic.moves.has(queue.replicas.id) && !gates.isDisturbed(queue)) return undefined;
    const ahead = () => queue.replicas.pods.values().filter(({ nodeName = "" }) => terrain.fresh.has(nodeName));
    if (ahead().some((other) => hasSoaked(pool, other))) return undefined;
    if (ahead().some(isHealthy)) return { kind: "canarySoak" };
    return gates.isDisturbed(queue) ? { kind: "turn" } : undefined;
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
