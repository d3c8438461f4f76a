/** Sorts the cluster's nodes by their role in the run, across all pools. */
import { asApplyGoal } from "../../goal.ts";
import { POOL_LABEL } from "../../model/node-state.ts";
import type { Node } from "../../model/cluster.ts";
import type { PoolContext } from "../pool-context.ts";
import { hasNode, isDrainStarted, isUp } from "../pool-members.ts";
import type { Snapshot } from "../snapshot.ts";

export interface NodeSets {
  /** Ready nodes that will outlast the run. */
  readonly staying: readonly Node[];
  /** Ready nodes that will go, and whose drain has not begun. */
  readonly awaitingDrain: readonly Node[];
  /** By name: nodes that will go, or are going. */
  readonly leaving: ReadonlyMap<string, PoolContext>;
  /** By name: nodes that this operation has added. */
  readonly added: ReadonlyMap<string, PoolContext>;
  /** Nodes of pools that roll later, each with the pool that keeps pods off it meanwhile. */
  readonly avoided: ReadonlyMap<Node, PoolContext>;
}

function avoidedNodes({ cluster }: Snapshot, pools: readonly PoolContext[]): Map<Node, PoolContext> {
  const earlierPools = new Map(
    pools
      .filter(({ operation }) => operation.stage === "moving" && !operation.rollback)
      .flatMap((pool) => (asApplyGoal(pool.plan.state.goal)?.avoid ?? []).map((name) => [name, pool] as const)),
  );
  for (const { name } of pools) earlierPools.delete(name);
  const avoided = new Map<Node, PoolContext>();
  for (const node of earlierPools.size > 0 ? cluster.nodes.values() : []) {
    const earlierPool = earlierPools.get(node.labels[POOL_LABEL] ?? "");
    if (earlierPool) avoided.set(node, earlierPool);
  }
  return avoided;
}

export function nodeSetsOf(snapshot: Snapshot, pools: readonly PoolContext[]): NodeSets {
  const leaving = new Map<string, PoolContext>();
  const added = new Map<string, PoolContext>();
  const unproven = new Set<Node>();
  const avoided = avoidedNodes(snapshot, pools);
  const awaitingDrain = [...avoided.keys()].filter(({ ready }) => ready);
  for (const pool of pools) {
    const { membership } = pool;
    for (const { node } of [...membership.leaving, ...membership.removing]) if (node) leaving.set(node.name, pool);
    for (const server of membership.leaving.filter(isUp)) if (!isDrainStarted(server)) awaitingDrain.push(server.node);
    for (const { node, established, readiness } of membership.staying.filter(hasNode)) {
      if (!established) added.set(node.name, pool);
      if (readiness === "proving") unproven.add(node);
    }
  }
  const staying = [...snapshot.cluster.nodes.values()].filter(
    (node) => node.ready && !leaving.has(node.name) && !unproven.has(node) && !avoided.has(node),
  );
  return { staying, awaitingDrain, leaving, added, avoided };
}
