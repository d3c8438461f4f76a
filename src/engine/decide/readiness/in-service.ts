/** A node is in service from its `nodeInService` or `nodeRestored` hooks until its `preDrain` hooks. */
import { isEmpty } from "../drain/drain-rules.ts";
import { passesHooks, subjectOf } from "../hooks.ts";
import { type Pool, pose } from "../pool-context.ts";
import { isStarted, type NodeServer, type Server } from "../pool-members.ts";

/** How many nodes are in service, and how many more are on their way out of it. */
export function serviceOf({ roster, spec, snapshot }: Pool): { serving: number; draining: number } {
  const serves = (server: Server): boolean =>
    server.standing === "serving" &&
    !isStarted(server) &&
    server.mark?.step !== "entering" &&
    server.mark?.step !== "restoring";
  const drains = ({ mark, node }: Server): boolean => {
    if (!node || mark?.was) return false;
    if (mark?.step !== "draining") return mark?.step === "preDrain";
    return spec.hooks.postDrain.length > 0 || !isEmpty(snapshot.cluster, spec.rollout, node);
  };
  return {
    serving: roster.staying.filter(serves).length + roster.leaving.filter(serves).length,
    draining: roster.leaving.filter(drains).length,
  };
}

/** Undoes what `preDrain` did, and is true once there is nothing of it left to undo. */
export function restore(pool: Pool, server: NodeServer): boolean {
  const { mark, node } = server;
  if (pool.spec.hooks.nodeRestored.length === 0 || mark?.was) return true;
  if (mark?.step === "restoring") return passesHooks(pool, "nodeRestored", subjectOf(server));
  return !isStarted(server) || pose(pool, node, { step: "restoring" });
}
