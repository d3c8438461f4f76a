/** Orders the old nodes so that those which will empty soonest drain first. */
import type { Pod } from "../../model/cluster.ts";
import type { WorkloadPods } from "../../model/index/cluster-index.ts";
import type { PoolContext } from "../pool-context.ts";
import { isDrainStarted, nameOf, type ServerWithNode } from "../pool-members.ts";
import { localDataOf } from "../scale-down/local-data.ts";
import { getOrCompute } from "../../../lib/memo.ts";
import { completionWaitOf } from "./completion-waits.ts";
import { riskOf } from "./eviction-order.ts";
import { moveMsOf, type MovePace, movePaceOf, startMsOf } from "./move-pace.ts";

/** Only the nodes with the fewest pods are scored pod by pod. */
export const MAX_SCORED_NODES = 200;
/** Each choice compares this many of the cheapest nodes with those that are chosen already. */
const MAX_COMPARED_NODES = 50;
/** Time counts this much either way, so that no difference in it outweighs the harm of a move. */
const MAX_COUNTED_MS = 240_000;
/** Each cost is in seconds, except that `due` is a factor. */
const COST = { pod: 1, due: 2, ordinal: 0.01, work: 10_000, noCanary: 1000, harm: 500 };

/** Estimates how long the node takes to empty. High ordinals are cheaper, so that they tend to go first. */
function costOf(pool: PoolContext, { node, load: { movable } }: ServerWithNode, needsCanary: boolean): number {
  const { spec } = pool;
  // A pod that would go down or lose its data is best left until the image is known to work.
  let isHarmful = localDataOf(pool).discarded.has(node.name);
  let cost = 0;
  let hasCanary = movable.size === 0;
  for (const [pod, replicas] of movable) {
    const risk = riskOf(pool, pod, replicas);
    hasCanary ||= risk < 1;
    isHarmful ||= risk >= 2;
    if (completionWaitOf(spec.rollout, pod)) cost += COST.work;
    else cost += COST.pod - Math.min(COST.pod, COST.ordinal * (pod.ordinal ?? 0));
  }
  return needsCanary ? cost + (hasCanary ? 0 : COST.noCanary) + (isHarmful ? COST.harm : 0) : cost;
}

export function cheapestFirst(
  pool: PoolContext,
  servers: readonly ServerWithNode[],
  needsCanary = false,
): ServerWithNode[] {
  const sorted = (list: readonly ServerWithNode[], by: (server: ServerWithNode) => number): ServerWithNode[] =>
    list
      .map((server) => ({ server, cost: by(server) }))
      .sort((a, b) => Number(a.server.established) - Number(b.server.established) || a.cost - b.cost)
      .map(({ server }) => server);
  const light = sorted(servers, ({ load }) => load.movable.size);
  const scored = sorted(light.slice(0, MAX_SCORED_NODES), (server) => costOf(pool, server, needsCanary));
  return [...scored, ...light.slice(MAX_SCORED_NODES)];
}

interface WorkloadShare {
  readonly pace: MovePace;
  /** How many of its pods each wave has to move, so that the last is not left with the rest. */
  readonly perWave: number;
}

/**
 * Picks nodes that can empty side by side. Their pods share their workloads' budgets, so three nodes that each run a
 * replica of one database take three times as long as three that have nothing in common.
 */
export class DrainWave {
  readonly #pool: PoolContext;
  readonly #needsCanary: boolean;
  /** The names of the nodes whose drain has yet to begin. */
  readonly #waiting: ReadonlySet<string>;
  readonly #wavesLeft: number;
  readonly #podsByWorkload = new Map<WorkloadPods, number>();
  readonly #paces = new Map<WorkloadPods, WorkloadShare>();
  readonly #costs = new Map<ServerWithNode, number>();

  constructor(pool: PoolContext, { needsCanary, slots }: { readonly needsCanary: boolean; readonly slots: number }) {
    const { bounds, membership } = pool;
    const width = Math.max(slots, bounds.maxSurge + bounds.maxUnavailable);
    this.#pool = pool;
    this.#needsCanary = needsCanary;
    this.#waiting = new Set(membership.leaving.flatMap((server) => (isDrainStarted(server) ? [] : nameOf(server))));
    this.#wavesLeft = Math.max(1, Math.ceil(this.#waiting.size / width));
  }

  add({ load }: ServerWithNode): void {
    for (const replicas of load.movable.values())
      this.#podsByWorkload.set(replicas, (this.#podsByWorkload.get(replicas) ?? 0) + 1);
  }

  /** Takes the servers from `cheapestFirst`, and yields each in turn, allowing for those that are added meanwhile. */
  *quickestFirst(servers: readonly ServerWithNode[]): Iterable<ServerWithNode> {
    const compared = servers.slice(0, MAX_COMPARED_NODES);
    for (let next = compared.length; compared.length > 0; next++) {
      // A node that a failed generation left behind goes before all others.
      const costs = compared.map((server) =>
        server.established === compared[0]?.established ? this.#costOf(server) : Infinity,
      );
      yield* compared.splice(costs.indexOf(Math.min(...costs)), 1);
      compared.push(...servers.slice(next, next + 1));
    }
  }

  #costOf(server: ServerWithNode): number {
    const counts = new Map<WorkloadPods, number>();
    let [longestMs, dueMs] = [0, 0];
    for (const [pod, replicas] of server.load.movable) {
      const before = counts.get(replicas) ?? this.#podsByWorkload.get(replicas) ?? 0;
      counts.set(replicas, before + 1);
      const { pace, perWave } = getOrCompute(this.#paces, replicas, () => this.#shareOf(pod, replicas));
      longestMs = Math.max(longestMs, moveMsOf(pace, before + 1));
      if (before < perWave) dueMs = Math.max(dueMs, (perWave * pace.roundMs) / pace.atOnce);
    }
    const own = getOrCompute(this.#costs, server, () => costOf(this.#pool, server, this.#needsCanary));
    return own + Math.max(-MAX_COUNTED_MS, Math.min(MAX_COUNTED_MS, longestMs - COST.due * dueMs)) / 1000;
  }

  #shareOf(pod: Pod, replicas: WorkloadPods): WorkloadShare {
    const pace = movePaceOf(this.#pool.snapshot.cluster, pod, replicas, startMsOf(replicas.pods));
    const waiting = [...replicas.pods].filter(({ nodeName = "" }) => this.#waiting.has(nodeName));
    return { pace, perWave: waiting.length / this.#wavesLeft };
  }
}
