/** Takes each leaving server through its taint, its hooks and its cordon. */
import type { LeavingTaintStrength, NodeState, NodeStep } from "../../model/node-state.ts";
import { isDueForExclusion, mayExcludeFromBalancers, mayStayExcluded } from "./load-balancers.ts";
import { isNodeEmpty, lingeringVolumes } from "../drain/drain-rules.ts";
import { ensureHooksPassed, hookSubjectOf } from "../hooks.ts";
import { cordonedTaintOf, inServiceTaintOf } from "./leaving-taint.ts";
import { hasProtectedData } from "./local-data.ts";
import { type PoolContext, ensureNodeState } from "../pool-context.ts";
import { hasNode, isDrainStarted, isUp, type ServerWithNode, type Server } from "../pool-members.ts";
import { ensureNodeRestored } from "../readiness/in-service.ts";
import { isNodeDeleted } from "./unreachable-nodes.ts";
import { formatList } from "../../../lib/text.ts";

/** Kubernetes detaches the volumes in about 20 seconds, but never if a pod tolerates the out-of-service taint. */
const VOLUME_DETACH_TIMEOUT_MS = 120_000;

const priorReadinessOf = ({ readiness }: Server): NodeState["was"] => (readiness === "serving" ? undefined : readiness);

/** Keeps a server in service until its turn comes, with the leaving taint if one is given. */
export function keepInService(pool: PoolContext, server: Server, leavingTaint: LeavingTaintStrength | undefined): void {
  if (!hasNode(server) || !ensureNodeRestored(pool, server) || (!server.nodeState && !leavingTaint)) return;
  const was = priorReadinessOf(server);
  const cordon = was === "proving";
  ensureNodeState(pool, server.node, {
    step: "fenced",
    was,
    leavingTaint: leavingTaint && inServiceTaintOf(pool.snapshot, server.node, leavingTaint),
    cordon,
    excluded: cordon && mayExcludeFromBalancers(pool, server.node),
  });
}

/**
 * An empty server has no pods to move and no data to keep. One that is off runs nothing, whatever the cluster shows.
 */
export function isServerEmpty(pool: PoolContext, server: Server): boolean {
  if (hasProtectedData(pool, server)) return false;
  if (!hasNode(server)) return !isNodeDeleted(pool, server);
  return server.member.status === "off" || isNodeEmpty(pool.snapshot.cluster, pool.spec.rollout, server);
}

/**
 * Kubernetes detaches a dead node's volumes early only while its Node bears the out-of-service taint. If that Node goes
 * first, their pods stay down for six minutes more.
 */
function waitForVolumeDetach({ plan, snapshot: { cluster } }: PoolContext, { node, load }: ServerWithNode): boolean {
  const volumes = lingeringVolumes(cluster, node, cluster.attachmentsOn(node.name), load.nodeBound);
  const describe = (): string => `${formatList(volumes)} to detach from node ${node.name}, whose server is off`;
  return (
    volumes.length === 0 ||
    plan.wait({ reason: "VolumesAttached", key: `release ${node.uid}`, limitMs: VOLUME_DETACH_TIMEOUT_MS, describe })
  );
}

function nextStep(pool: PoolContext, server: ServerWithNode, hasHooks: boolean): NodeStep {
  const { preDrain, postDrain } = pool.spec.hooks;
  const step = server.nodeState?.step;
  if (step === "drained") return step;
  if (step === "preDrain") return ensureHooksPassed(pool, "preDrain", hookSubjectOf(server)) ? "draining" : step;
  if (step !== "draining") return hasHooks && preDrain.length > 0 ? "preDrain" : "draining";
  const isDue = hasHooks && postDrain.length > 0 && isServerEmpty(pool, server);
  return isDue && ensureHooksPassed(pool, "postDrain", hookSubjectOf(server)) ? "drained" : step;
}

/**
 * A node stays in its load balancers until it is empty, since `externalTrafficPolicy: Local` reaches pods through it.
 */
function isExcluded(pool: PoolContext, server: ServerWithNode): boolean {
  if (!mayExcludeFromBalancers(pool, server.node)) return mayStayExcluded(pool, server);
  const isDrained = (each: Server): boolean => isDrainStarted(each) && isServerEmpty(pool, each);
  return server.readiness === "proving" || !isUp(server) || isDueForExclusion(pool, server, isDrained);
}

/** Cordons a drained node again, which somebody has uncordoned. */
export function cordonAgain(pool: PoolContext, { node, nodeState }: ServerWithNode): void {
  ensureNodeState(pool, node, {
    step: "drained",
    cordon: true,
    leavingTaint: cordonedTaintOf(pool.snapshot, node),
    excluded: nodeState?.excluded !== undefined,
  });
}

/** Returns true once the server is drained and its hooks are done. */
export function cordonAndDrain(pool: PoolContext, server: Server): boolean {
  if (pool.forced) return true;
  if (!hasNode(server)) return isServerEmpty(pool, server);
  // A node that never entered service, and holds no pods, has nothing for the hooks to undo.
  const wasUsed = !isDrainStarted(server) && server.readiness === "proven" && !isServerEmpty(pool, server);
  const was = wasUsed ? undefined : priorReadinessOf(server);
  const step = nextStep(pool, server, was === undefined);
  const cordon = step !== "preDrain";
  const outOfService = cordon && server.member.status === "off";
  const excluded = isExcluded(pool, server);
  const { snapshot } = pool;
  const leavingTaint = cordon
    ? cordonedTaintOf(snapshot, server.node)
    : inServiceTaintOf(snapshot, server.node, "hard");
  if (!ensureNodeState(pool, server.node, { step, was, cordon, outOfService, excluded, leavingTaint })) return false;
  if (outOfService && !waitForVolumeDetach(pool, server)) return false;
  const hooksDone = step === "drained" || (cordon && (was !== undefined || pool.spec.hooks.postDrain.length === 0));
  return hooksDone && isServerEmpty(pool, server);
}
