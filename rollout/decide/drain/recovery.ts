/** Follows the workloads that were moved until they are whole again, and fails the pool whose nodes break one. */
import type { Pod } from "../../model/cluster.ts";
import { isHealthy, isLive, podId, workloadIdOf } from "../../model/pods.ts";
import type { Pool } from "../pool.ts";
import type { Move, Snapshot } from "../snapshot.ts";
import { duration } from "../words.ts";
import type { Health } from "./health.ts";
import type { Terrain } from "./terrain.ts";

/** A pod that had restarted this often, and lately, was looping before we moved it. */
const LOOP = { restarts: 3, withinMs: 15 * 60_000 };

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
  `pod ${podId(pod)} ${pod.ready ? "keeps restarting" : "is not Ready"}${pod.nodeName ? ` on node ${pod.nodeName}` : ""}` +
  (pod.trouble ? ` (${pod.trouble})` : "");

/** It was unwell before its move, or is as unwell on the nodes that were there before. */
function isIllByItself(scene: Scene, origin: Pool, move: Move): boolean {
  const { snapshot, terrain } = scene;
  if (move.workloadId in origin.operation.degraded && move.baseline < move.size) return true;
  const wasLooping = ({ restarts, readyChangedAt, nodeName = "" }: Pod): boolean =>
    restarts >= LOOP.restarts && move.lastAt - readyChangedAt < LOOP.withinMs && !terrain.fresh.has(nodeName);
  if (move.departed.some(wasLooping)) return true;
  const unmoved = podsOf(scene, move).filter((pod) => {
    const node = snapshot.cluster.nodes.get(pod.nodeName ?? "");
    return node?.ready && !terrain.fresh.has(node.name) && isLive(pod) && pod.createdAt < origin.operation.startedAt;
  });
  return unmoved.length > 0 && !unmoved.some(({ ready }) => ready);
}

/** The pool that answers for an ailing pod: one of another revision, or on a node that was there before, is not ours. */
function answerable({ terrain }: Scene, origin: Pool, move: Move, pod: Pod): Pool | undefined {
  if (!isLive(pod) || !move.revisions.has(pod.revision)) return undefined;
  const pool = pod.nodeName === undefined ? origin : terrain.fresh.get(pod.nodeName);
  return pool?.operation.rollback ? undefined : pool;
}

function blame(scene: Scene, origin: Pool, move: Move, pods: readonly Pod[]): { pool: Pool; pod: Pod }[] {
  const ailing = pods.flatMap((pod) => {
    const pool = answerable(scene, origin, move, pod);
    return pool ? [{ pool, pod }] : [];
  });
  return ailing.length > 0 && isIllByItself(scene, origin, move) ? [] : ailing;
}

/** The pools on whose new nodes a moved pod is Ready only between crashes. */
function awaitLoops(scene: Scene, pools: ReadonlyMap<string, Pool>): Pool[] {
  const { cluster, traffic } = scene.snapshot;
  return [...traffic.loopingUntil].flatMap(([uid, until]) => {
    const pod = cluster.pods.get(uid);
    const move = pod && traffic.moves.get(workloadIdOf(pod));
    const origin = move && pools.get(move.pool);
    if (!origin || origin.plan.hasCome(until)) return [];
    const blamed = blame(scene, origin, move, [pod]).map(({ pool }) => pool);
    for (const pool of blamed) if (pod.ready) awaitPod(pool, move, pod);
    return blamed;
  });
}

function awaitPod(pool: Pool, move: Move, pod: Pod): void {
  const { plan, spec, bounds, roster } = pool;
  const limitMs = spec.rollout.readyTimeout;
  const describe = (): string => `${move.workloadId} to recover: ${describePod(pod)}`;
  // The server that it waits for has a clock of its own.
  const awaitsServer = pod.nodeName === undefined && (bounds.booting > 0 || roster.departing.length > 0);
  const wait = { pressing: pod.restarts > 0, describe, ...(!awaitsServer && { key: `recover ${pod.uid}`, limitMs }) };
  if (!plan.wait(wait)) return;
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
  const alarmed = new Set(awaitLoops(scene, byName));
  const needed = new Set<string>();
  for (const move of snapshot.traffic.unsettled()) {
    const id = move.workloadId;
    const healthy = health.healthy(id);
    if (healthy >= move.baseline) continue;
    const origin = byName.get(move.pool);
    const lacking = Math.min(move.baseline, health.desired(id)) - healthy;
    if (!origin || lacking <= 0) continue;
    const pods = podsOf(scene, move);
    const ailing = blame(
      scene,
      origin,
      move,
      pods.filter(({ ready }) => !ready),
    );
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
