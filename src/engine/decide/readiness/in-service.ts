/** A node is in service from its `nodeInService` or `nodeRestored` hooks until its `preDrain` hooks. */
import { isNodeEmpty } from "../drain/drain-rules.ts";
import { ensureHooksPassed, hookSubjectOf } from "../hooks.ts";
import { type PoolContext, ensureNodeState } from "../pool-context.ts";
import { isDrainStarted, type ServerWithNode, type Server } from "../pool-members.ts";

/** Counts the nodes that are in service, and those that are on their way out of it. */
export function inServiceCounts({ membership, spec, snapshot }: PoolContext): { serving: number; draining: number } {
  const serves = (server: Server): boolean =>
    server.readiness === "serving" &&
    !isDrainStarted(server) &&
    server.nodeState?.step !== "entering" &&
    server.nodeState?.step !== "restoring";
  const drains = ({ nodeState, node, load }: Server): boolean => {
    if (!node || nodeState?.was) return false;
    if (nodeState?.step !== "draining") return nodeState?.step === "preDrain";
    return spec.hooks.postDrain.length > 0 || !isNodeEmpty(snapshot.cluster, spec.rollout, { node, load });
  };
  return {
    serving: membership.staying.filter(serves).length + membership.leaving.filter(serves).length,
    draining: membership.leaving.filter(drains).length,
  };
}

/** Undoes what `preDrain` did, and returns true once nothing is left to undo. */
export function ensureNodeRestored(pool: PoolContext, server: ServerWithNode): boolean {
  const { nodeState, node } = server;
  if (pool.spec.hooks.nodeRestored.length === 0 || nodeState?.was) return true;
  if (nodeState?.step === "restoring") return ensureHooksPassed(pool, "nodeRestored", hookSubjectOf(server));
  return !isDrainStarted(server) || ensureNodeState(pool, node, { step: "restoring" });
}
