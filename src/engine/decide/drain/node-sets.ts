/** The cluster's nodes, by the part they play for all pools together. */
import { POOL_LABEL } from "../../model/node-state.ts";
import type { Node } from "../../model/cluster.ts";
import type { Pool } from "../pool-context.ts";
import { hasNode, isStarted, isUp } from "../pool-members.ts";
import type { Snapshot } from "../snapshot.ts";

export interface Terrain {
  /** Ready nodes that will outlast the run. */
  readonly lasting: readonly Node[];
  /** Ready nodes that will go, and whose drain has not begun. */
  readonly waiting: readonly Node[];
  /** By name: nodes that will go, or are going. */
  readonly leaving: ReadonlyMap<string, Pool>;
  /** By name: nodes that this operation has added. */
  readonly fresh: ReadonlyMap<string, Pool>;
  /** Nodes of pools that roll later, each with the pool that keeps pods off it meanwhile. */
  readonly avoided: ReadonlyMap<Node, Pool>;
}

function avoidedNodes({ cluster }: Snapshot, pools: readonly Pool[]): Map<Node, Pool> {
  const leaders = new Map(
    pools
      .filter(({ operation }) => operation.stage === "moving" && !operation.rollback)
      .flatMap((pool) => (pool.plan.mission.goal.avoid ?? []).map((name) => [name, pool] as const)),
  );
  for (const { name } of pools) leaders.delete(name);
  const avoided = new Map<Node, Pool>();
  for (const node of leaders.size > 0 ? cluster.nodes.values() : []) {
    const leader = leaders.get(node.labels[POOL_LABEL] ?? "");
    if (leader) avoided.set(node, leader);
  }
  return avoided;
}

export function terrainOf(snapshot: Snapshot, pools: readonly Pool[]): Terrain {
  const leaving = new Map<string, Pool>();
  const fresh = new Map<string, Pool>();
  const unproven = new Set<Node>();
  const avoided = avoidedNodes(snapshot, pools);
  const waiting = [...avoided.keys()].filter(({ ready }) => ready);
  for (const pool of pools) {
    const { roster } = pool;
    for (const { node } of [...roster.leaving, ...roster.departing].filter(hasNode)) leaving.set(node.name, pool);
    for (const server of roster.leaving.filter(isUp)) if (!isStarted(server)) waiting.push(server.node);
    for (const { node, established, standing } of roster.staying.filter(hasNode)) {
      if (!established) fresh.set(node.name, pool);
      if (standing === "proving") unproven.add(node);
    }
  }
  const lasting = [...snapshot.cluster.nodes.values()].filter(
    (node) => node.ready && !leaving.has(node.name) && !unproven.has(node) && !avoided.has(node),
  );
  return { lasting, waiting, leaving, fresh, avoided };
}
