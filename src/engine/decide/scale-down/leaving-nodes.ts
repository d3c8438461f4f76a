/** Takes each leaving server through its fence, its hooks and its cordon. */
import type { Fence, Mark, Step } from "../../model/node-state.ts";
import { isDueToLeave, mayExclude } from "./load-balancers.ts";
import { isEmpty, lingeringVolumes } from "../drain/drain-rules.ts";
import { passesHooks, subjectOf } from "../hooks.ts";
import { keepsData } from "./local-data.ts";
import { type Pool, pose } from "../pool-context.ts";
import { hasNode, isStarted, isUp, type NodeServer, type Server } from "../pool-members.ts";
import { restore } from "../readiness/in-service.ts";
import { hasLostItsNode } from "./unreachable-nodes.ts";
import { listed } from "../../../lib/text.ts";

/** Kubernetes takes about 20 s, and for ever where a pod tolerates the taint. */
const RELEASE_MS = 120_000;

const wasOf = ({ standing }: Server): Mark["was"] => (standing === "serving" ? undefined : standing);

/** Keeps a server whose turn has not come in service, behind the fence if there is one. */
export function holdBack(pool: Pool, server: Server, fence: Fence | undefined): void {
  if (!hasNode(server) || !restore(pool, server) || (!server.mark && !fence)) return;
  const was = wasOf(server);
  const cordon = was === "proving";
  pose(pool, server.node, { step: "fenced", was, fence, cordon, excluded: cordon && mayExclude(pool, server.node) });
}

/** It has no pods to move and no data to keep. Nothing runs on a server that is off, whatever the cluster shows. */
export function isVacant(pool: Pool, server: Server): boolean {
  const { node, member } = server;
  if (keepsData(pool, server)) return false;
  if (!node) return !hasLostItsNode(pool, server);
  return member.status === "off" || isEmpty(pool.snapshot.cluster, pool.spec.rollout, node);
}

/**
 * Kubernetes detaches a dead node's volumes early only while its Node bears the out-of-service taint. If that Node goes
 * first, their pods stay down for six minutes more.
 */
function hasReleasedVolumes({ plan, snapshot: { cluster } }: Pool, { node }: NodeServer): boolean {
  const { nodeBound } = cluster.loadOf(node.name);
  const volumes = lingeringVolumes(cluster, node, cluster.attachmentsOn(node.name), nodeBound);
  const describe = (): string => `${listed(volumes)} to detach from node ${node.name}, whose server is off`;
  return volumes.length === 0 || plan.wait({ key: `release ${node.uid}`, limitMs: RELEASE_MS, describe });
}

function nextStep(pool: Pool, server: NodeServer, hasHooks: boolean): Step {
  const { preDrain, postDrain } = pool.spec.hooks;
  const step = server.mark?.step;
  if (step === "drained") return step;
  if (step === "preDrain") return passesHooks(pool, "preDrain", subjectOf(server)) ? "draining" : step;
  if (step !== "draining") return hasHooks && preDrain.length > 0 ? "preDrain" : "draining";
  const isDue = hasHooks && postDrain.length > 0 && isVacant(pool, server);
  return isDue && passesHooks(pool, "postDrain", subjectOf(server)) ? "drained" : step;
}

/** Until its pods have left, a Service with `externalTrafficPolicy: Local` may have no other way to them. */
function isExcluded(pool: Pool, server: NodeServer): boolean {
  if (!mayExclude(pool, server.node)) return false;
  const isDrained = (each: Server): boolean => isStarted(each) && isVacant(pool, each);
  return server.standing === "proving" || !isUp(server) || isDueToLeave(pool, server, isDrained);
}

/** Cordons a drained node again, which somebody has uncordoned. */
export function cordonAgain(pool: Pool, { node, mark }: NodeServer): void {
  pose(pool, node, { step: "drained", cordon: true, fence: "hard", excluded: mark?.excluded !== undefined });
}

/** True once the server is drained and its hooks are done. */
export function sendOff(pool: Pool, server: Server): boolean {
  if (pool.forced) return true;
  if (!hasNode(server)) return isVacant(pool, server);
  // A node that never entered service, and holds no pods, has nothing for the hooks to undo.
  const wasUsed = !isStarted(server) && server.standing === "proven" && !isVacant(pool, server);
  const was = wasUsed ? undefined : wasOf(server);
  const step = nextStep(pool, server, was === undefined);
  const cordon = step !== "preDrain";
  const outOfService = cordon && server.member.status === "off";
  const excluded = isExcluded(pool, server);
  if (!pose(pool, server.node, { step, was, cordon, outOfService, excluded, fence: "hard" })) return false;
  if (outOfService && !hasReleasedVolumes(pool, server)) return false;
  const hooksDone = step === "drained" || (cordon && (was !== undefined || pool.spec.hooks.postDrain.length === 0));
  return hooksDone && isVacant(pool, server);
}
