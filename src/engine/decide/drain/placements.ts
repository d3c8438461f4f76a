/** Where pods can go, once those that are already on their way have their places. */
import { Landing } from "../../scheduling/scheduler.ts";
import type { Node, Pod, Volume } from "../../model/cluster.ts";
import { isNodeBound, podId, workloadIdOf } from "../../model/pods.ts";
import { discardedBy } from "../scale-down/local-data.ts";
import type { Pool } from "../pool-context.ts";
import { isStarted, isUp, type NodeServer } from "../pool-members.ts";
import type { Snapshot } from "../snapshot.ts";
import type { Health } from "./workload-health.ts";
import { successorsOf, unfenced } from "./template-nodes.ts";
import type { Terrain } from "./node-sets.ts";

const MAX_PENDING_CONSIDERED = 1000;
/** The scheduler retries within 10 s of a node changing, so after this the fence was not what kept the pod out. */
const RELIEF_PATIENCE_MS = 60_000;

export class Places {
  /** A pod needs a node that we have fenced. */
  wantsSoftFences = false;
  /** A Pending pod is about to take a place on an old node, which must not be cordoned under it. */
  isRelieving = false;
  /** Cordoned nodes that alone have room for somebody's Pending pod. */
  readonly reopened = new Set<string>();
  /** Replacements for moved pods that have no place anywhere. */
  readonly stranded: Pod[] = [];
  /** Pods that exist or soon will, and have no node. */
  readonly unbound: number;
  readonly #snapshot: Snapshot;
  readonly #terrain: Terrain;
  readonly #health: Health;
  readonly #isDiscarded: (volume: Volume) => boolean;
  readonly #lasting: Landing;
  readonly #promised: Pod[] = [];
  #waiting: Landing | undefined;

  constructor(snapshot: Snapshot, terrain: Terrain, health: Health, pools: readonly Pool[]) {
    this.#snapshot = snapshot;
    this.#terrain = terrain;
    this.#health = health;
    this.#isDiscarded = discardedBy(pools);
    this.#lasting = this.#landingOn(terrain.lasting);
    const missing = this.#missingReplicas();
    const pending = snapshot.cluster.unscheduled
      .values()
      .filter((pod) => !isNodeBound(pod) && !(pod.unschedulable && pod.needs.unmodelled.length > 0))
      .take(MAX_PENDING_CONSIDERED)
      .toArray();
    this.unbound = missing.length + pending.filter(({ unschedulable }) => !unschedulable).length;
    for (const pod of missing) if (!this.reserve(pod) && !this.reserveOnOldNode(pod)) this.stranded.push(pod);
    const homeless = pending.filter((pod) => !this.reserve(pod));
    if (homeless.length > 0) this.#relieve(homeless, pools);
  }

  reserve(pod: Pod): boolean {
    const found = this.#lasting.reserve(pod) !== undefined;
    if (found) this.#promised.push(pod);
    return found;
  }

  fits(pod: Pod): boolean {
    return this.#lasting.find(pod) !== undefined;
  }

  explain(pod: Pod): string {
    return this.#lasting.explain(pod);
  }

  /** The pod will then have to move again. */
  reserveOnOldNode(pod: Pod): boolean {
    this.#waiting ??= this.#landingOn(this.#terrain.waiting.map(unfenced));
    const found = this.#waiting.reserve(pod) !== undefined;
    this.wantsSoftFences ||= found;
    return found;
  }

  /** The cluster once these servers are removed and, if asked, replaced. */
  without(pool: Pool, servers: readonly NodeServer[], replaced: boolean): Landing {
    const successors = replaced
      ? successorsOf(pool, Math.min(servers.length, pool.bounds.unordered), [...servers])
      : [];
    return this.#landingOn([...this.#terrain.lasting, ...successors], new Set(servers.map(({ node }) => node.name)));
  }

  /** The lasting nodes, with only those places taken that are promised to pods on their way. */
  freshLanding(): Landing {
    const landing = this.#landingOn(this.#terrain.lasting);
    for (const pod of this.#promised) landing.reserve(pod);
    return landing;
  }

  #landingOn(open: readonly Node[], absent?: ReadonlySet<string>): Landing {
    const isEvicted = (pod: Pod): boolean => this.#health.isEvicted(pod);
    return new Landing(this.#snapshot.cluster, {
      open,
      isEvicted,
      isDiscarded: this.#isDiscarded,
      ...(absent && { absent }),
    });
  }

  /** Stand-ins for the replacements that controllers have yet to create. */
  #missingReplicas(): Pod[] {
    const { now, traffic } = this.#snapshot;
    const missing: Pod[] = [];
    for (const { workloadId, departed, lapsesAt } of traffic.unsettled()) {
      if (now >= lapsesAt) continue;
      const count = this.#health.desired(workloadId) - this.#health.live(workloadId);
      if (count > 0) missing.push(...departed.slice(-count));
    }
    return missing;
  }

  #relieve(homeless: readonly Pod[], pools: readonly Pool[]): void {
    const plan = pools.find((pool) => pool.plan.order?.kind !== "pause")?.plan;
    let cordoned: Landing | undefined;
    for (const pod of homeless) {
      const id = workloadIdOf(pod);
      const isReplacement = this.#health.live(id) <= (this.#snapshot.traffic.moves.get(id)?.size ?? 0);
      const hasPlace = this.reserveOnOldNode(pod);
      if (!hasPlace && isReplacement) this.stranded.push(pod);
      const node =
        hasPlace || isReplacement ? undefined : (cordoned ??= this.#landingOn(reopenable(pools))).reserve(pod);
      if (!hasPlace && !node) continue;
      const describe = (): string => `Pending pod ${podId(pod)} to take a place on an old node`;
      if (plan?.wait({ key: `relief ${pod.uid}`, limitMs: RELIEF_PATIENCE_MS, describe })) continue;
      this.isRelieving = true;
      this.wantsSoftFences = true;
      if (node) this.reopened.add(node.name);
    }
  }
}

/** Not where a hook has taken a node out of service, and not for ever, or recurring Jobs would keep it for good. */
const reopenable = (pools: readonly Pool[]): Node[] =>
  pools
    .filter(({ spec }) => spec.hooks.preDrain.length + spec.hooks.postDrain.length === 0)
    .filter(({ spec, operation, snapshot }) => snapshot.now < operation.startedAt + spec.rollout.workTimeout)
    .flatMap(({ roster }) => roster.leaving.filter(isUp))
    .filter((server) => server.established && isStarted(server))
    .map(({ node }) => unfenced(node));
