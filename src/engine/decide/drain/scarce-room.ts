/**
 * Keeps the last room for a large pod from being nibbled away. kube-scheduler spreads small pods over all nodes, so
 * on crowded nodes they would leave some room on each, and on none enough.
 */
import type { Pod, Resources } from "../../model/cluster.ts";
import type { ClusterView } from "../../model/index/cluster-index.ts";
import { needsPlace } from "../../model/node-pods.ts";
import { workloadIdOf } from "../../model/pods.ts";
import { passesNodeFilters } from "../../scheduling/node-filters.ts";
import { shareOfNode, totalRequestOf } from "../../scheduling/node-resources.ts";
import type { NodeRoom } from "../../scheduling/placer.ts";
import type { Scheduler } from "../../scheduling/scheduler.ts";
import type { NodeSets } from "./node-sets.ts";

/** Only the largest pods are looked after, which keeps a decision short. */
const MAX_CLAIMS = 16;
/** Pods that have this many places to spare need no care. */
const AMPLE_PLACES = 32;

/** The room that some pods of one workload need, which all fit on the same nodes. */
interface Claim {
  readonly rooms: readonly NodeRoom[];
  /** How many such pods fit in those rooms. */
  readonly places: number;
  /** How many are on their way, or will be in their turn. */
  needed: number;
  /** The other pods that are on their way, and that the scheduler may put in these rooms. */
  readonly rivals: Pod[];
}

/**
 * Tells whether the claim is met wherever its rivals land. Each takes at most one place, and none is taken while they
 * all fit in what any one node has left beside its places. For example, nodes with 1.4 and 2.3 CPUs free have three
 * places for a pod of 1 CPU. If two are needed, one pod of any size may go, or several that request 0.3 CPUs in all.
 */
function survives({ rooms, places, needed }: Claim, rivals: readonly Pod[]): boolean {
  const fitsBeside = (remainder: Resources): boolean =>
    Object.entries(remainder).every(([resource, amount]) => totalRequestOf(rivals, resource) <= amount);
  return needed === 0 || rivals.length <= places - needed || rooms.every(({ remainder }) => fitsBeside(remainder));
}

export interface ScarceRoomOptions {
  readonly cluster: ClusterView;
  readonly nodeSets: NodeSets;
  /** Simulates the staying nodes with no room reserved. */
  readonly scheduler: Scheduler;
  /** The pods that have left their nodes, and whose replacements have none yet. */
  readonly moving: readonly Pod[];
  readonly waiting: readonly Pod[];
}

export class ScarceRoom {
  /** The ids of the workloads whose pods have few places left, with the largest pods first. */
  readonly workloadIds: readonly string[];
  readonly #cluster: ClusterView;
  readonly #claims = new Map<string, Claim>();

  constructor({ cluster, nodeSets, scheduler, moving, waiting }: ScarceRoomOptions) {
    this.#cluster = cluster;
    const { allocatable = {} } = nodeSets.staying.at(-1) ?? {};
    const byWorkload = Map.groupBy([...moving, ...waiting], workloadIdOf);
    const largest = [...byWorkload.values()]
      .flatMap((pods) => (pods[0] ? { pods, share: shareOfNode(pods[0].constraints, allocatable) } : []))
      .sort((a, b) => b.share - a.share)
      .slice(0, MAX_CLAIMS)
      .flatMap(({ pods }) => pods.filter((pod) => needsPlace(cluster, pod)));
    const workloadIds = new Set<string>();
    const kinds = [...Map.groupBy(largest, (pod) => this.#kindOf(pod))].slice(0, MAX_CLAIMS);
    for (const [kind, [pod, ...others]] of kinds) {
      const ample = AMPLE_PLACES + others.length;
      const rooms = pod ? scheduler.roomsFor(pod, ample) : [];
      const places = rooms.reduce((sum, room) => sum + room.places, 0);
      if (!pod || places === 0 || places >= ample) continue;
      this.#claims.set(kind, { rooms, places, needed: 0, rivals: [] });
      workloadIds.add(workloadIdOf(pod));
    }
    this.workloadIds = [...workloadIds];
    for (const pod of moving) this.recordMove(pod);
  }

  /** Keeps room for a pod that will move in its turn. */
  keepFor(pod: Pod): void {
    const claim = this.#claims.get(this.#kindOf(pod));
    if (claim) claim.needed++;
  }

  recordMove(pod: Pod): void {
    if (this.#claims.size === 0) return;
    this.keepFor(pod);
    for (const { rivals } of this.#claimsInReachOf(pod)) rivals.push(pod);
  }

  /** Tells whether this pod's replacement could take room that is kept for another pod. */
  isEndangeredBy(pod: Pod): boolean {
    return (
      this.#claims.size > 0 && this.#claimsInReachOf(pod).some((claim) => !survives(claim, [...claim.rivals, pod]))
    );
  }

  #claimsInReachOf(pod: Pod): Claim[] {
    const own = this.#claims.get(this.#kindOf(pod));
    const volumes = this.#cluster.volumesOf(pod);
    return [...this.#claims.values()].filter(
      (claim) => claim !== own && claim.rooms.some(({ node }) => passesNodeFilters(pod.constraints, volumes, node)),
    );
  }

  /** The pods of one workload fit on the same nodes, unless their volumes are in different zones. */
  #kindOf(pod: Pod): string {
    const volumes = pod.claims.length > 0 ? this.#cluster.volumesOf(pod) : [];
    return workloadIdOf(pod) + volumes.map(({ nodeAffinity }) => JSON.stringify(nodeAffinity)).join();
  }
}
