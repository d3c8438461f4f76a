/** Follows the workloads that were moved until they are whole again, and fails the pool whose nodes break one. */
import type { Pod } from "../../model/cluster.ts";
import { isHealthy, isLive, podId } from "../../model/pods.ts";
import type { Pool } from "../pool.ts";
import type { Move, Snapshot } from "../snapshot.ts";
import { duration } from "../words.ts";
import type { Health } from "./health.ts";
import type { Terrain } from "./terrain.ts";

/** A pod that crashes this often may be Ready between crashes, which must not restart its clock. */
const CRASH_LOOP_RESTARTS = 3;

export interface Recovery {
  /** Workloads that we have left short, each with how many pods it lacks. */
  readonly short: ReadonlyMap<string, number>;
  /** By pool: pods that are on their way. */
  readonly inFlight: ReadonlyMap<Pool, number>;
  /** Pools on whose new nodes a moved pod is crashing. */
  readonly alarmed: ReadonlySet<Pool>;
  /** Nodes that a workload has left without yet running anywhere else. A rollback would want them. */
  readonly needed: ReadonlySet<string>;
}

interface Scene {
  readonly snapshot: Snapshot;
  readonly terrain: Terrain;
  readonly health: Health;
}

const podsOf = ({ snapshot }: Scene, move: Move): Pod[] => [
  ...(snapshot.cluster.replicas.get(move.workloadId)?.pods ?? []),
];

const describePod = (pod: Pod): string =>
  `pod ${podId(pod)} is not Ready${pod.nodeName ? ` on node ${pod.nodeName}` : ""}` +
  (pod.trouble ? ` (${pod.trouble})` : "");

/** The pool that answers for an ailing pod: one of another revision, or on a node that was there before, is not ours. */
function answerable({ terrain }: Scene, origin: Pool, move: Move, pod: Pod): Pool | undefined {
  if (pod.ready || !isLive(pod) || !move.revisions.has(pod.revision)) return undefined;
  if (move.workloadId in origin.operation.degraded) return undefined;
  const pool = pod.nodeName === undefined ? origin : terrain.fresh.get(pod.nodeName);
  return pool?.operation.rollback ? undefined : pool;
}

function awaitPod(pool: Pool, move: Move, pod: Pod): void {
  const { plan, spec, bounds, roster } = pool;
  const limitMs = spec.rollout.readyTimeout;
  const describe = (): string => `${move.workloadId} to recover: ${describePod(pod)}`;
  // The server that it waits for has a clock of its own.
  const awaitsServer = pod.nodeName === undefined && (bounds.booting > 0 || roster.departing.length > 0);
  const wait = { pressing: pod.restarts > 0, describe, ...(!awaitsServer && { key: `recover ${pod.uid}`, limitMs }) };
  const isLooping =
    pod.restarts >= CRASH_LOOP_RESTARTS && plan.order?.kind !== "pause" && plan.hasCome(pod.createdAt + limitMs);
  if (!plan.wait(wait) && !isLooping) return;
  const servers = roster.staying.flatMap(({ node, member }) => (node && node.name === pod.nodeName ? member : []));
  const message =
    `${move.workloadId} did not recover within ${duration(limitMs)} of its move: ${describePod(pod)}. ` +
    "Fix the image or the workload, or raise rollout.readyTimeout.";
  plan.fail(message, "configured", { servers, pods: [pod] });
}

/** False once a shortfall that the new nodes do not explain has been waited for long enough. */
function awaitWorkload({ plan, spec }: Pool, move: Move): boolean {
  const { readyTimeout } = spec.rollout;
  if (!plan.elapses(`short ${move.workloadId}`, readyTimeout, move.lastAt)) {
    plan.wait({ describe: () => `${move.workloadId} to have ${move.baseline} Ready again` });
    return true;
  }
  plan.warn(`${move.workloadId} is still short of pods ${duration(readyTimeout)} after its move. Check its events.`);
  return false;
}

export function trackRecovery(scene: Scene, pools: readonly Pool[]): Recovery {
  const { snapshot, terrain, health } = scene;
  const byName = new Map(pools.map((pool) => [pool.name, pool]));
  const short = new Map<string, number>();
  const inFlight = new Map<Pool, number>();
  const alarmed = new Set<Pool>();
  const needed = new Set<string>();
  for (const move of snapshot.traffic.unsettled()) {
    const id = move.workloadId;
    const healthy = health.healthy(id);
    if (healthy >= move.baseline) continue;
    const origin = byName.get(move.pool);
    const lacking = Math.min(move.baseline, health.desired(id)) - healthy;
    if (!origin || lacking <= 0) continue;
    const pods = podsOf(scene, move);
    const ailing = pods.flatMap((pod) => {
      const pool = answerable(scene, origin, move, pod);
      return pool ? [{ pool, pod }] : [];
    });
    if (ailing.length === 0 && !awaitWorkload(origin, move)) continue;
    for (const { pool, pod } of ailing) {
      awaitPod(pool, move, pod);
      if (pod.restarts > 0) alarmed.add(pool);
    }
    short.set(id, lacking);
    inFlight.set(origin, (inFlight.get(origin) ?? 0) + lacking);
    if (hasSettledPod(pods, terrain, origin)) continue;
    for (const { nodeName = "" } of move.departed) needed.add(nodeName);
  }
  return { short, inFlight, alarmed, needed };
}

/** One of these pods is healthy where it can stay, and on a new node if those are on trial. */
export function hasSettledPod(pods: Iterable<Pod>, terrain: Terrain, { onTrial }: Pool): boolean {
  for (const pod of pods) {
    const { nodeName = "" } = pod;
    if (isHealthy(pod) && (onTrial ? terrain.fresh.has(nodeName) : !terrain.leaving.has(nodeName))) return true;
  }
  return false;
}
