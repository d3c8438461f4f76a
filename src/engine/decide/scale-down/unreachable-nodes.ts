/** Handles old servers that run but do not answer. Their pods may still be running, so they are never forced out. */
import { asApplyGoal } from "../../goal.ts";
import type { Node } from "../../model/cluster.ts";
import { isNodeEmpty } from "../drain/drain-rules.ts";
import type { PoolContext } from "../pool-context.ts";
import { nameOf, type Server } from "../pool-members.ts";
import { formatDuration } from "../../../lib/text.ts";

/**
 * Pods tolerate an unreachable node for the same time by default:
 * https://github.com/kubernetes/kubernetes/blob/master/plugin/pkg/admission/defaulttolerationseconds/admission.go
 */
const UNREACHABLE_GRACE_PERIOD_MS = 5 * 60_000;

/** The server's Node was deleted, and its pods may well still run. */
export const isNodeDeleted = ({ snapshot }: PoolContext, { node, member, established }: Server): boolean =>
  !node && member.status === "running" && (established || snapshot.cluster.hasHadNode(member.id));

/** An unreachable node's kubelet is silent. A kubelet that reports a bad condition still stops its pods when asked. */
export const isUnreachable = ({ unreachable }: Node): boolean => unreachable;

/** Only a power-off can show that this server's pods have stopped. */
export function needsPowerOff(pool: PoolContext, server: Server): boolean {
  const { node, member, load } = server;
  if (!node) return isNodeDeleted(pool, server);
  return (
    member.status === "running" &&
    isUnreachable(node) &&
    !isNodeEmpty(pool.snapshot.cluster, pool.spec.rollout, { node, load })
  );
}

/** The operator consents by an answer to `replace`, or with `repairAfter` for a node that has been down that long. */
export function mayPowerOff({ plan, operation, snapshot: { now } }: PoolContext, { member, node }: Server): boolean {
  const { replace, spec } = asApplyGoal(plan.state.goal) ?? {};
  if (replace) return replace.mayStop && replace.serverIds.includes(member.id);
  const downMs = now - (node?.readyChangedAt ?? now);
  return downMs >= (spec?.repairAfter ?? Infinity) && operation.repairing?.includes(member.id) === true;
}

/** Powers off the unreachable servers that are being replaced, if the operator has consented. */
export function powerOffUnreachable(pool: PoolContext): void {
  const { plan, membership, spec } = pool;
  for (const server of pool.operation.replacing ? membership.leaving : []) {
    if (!needsPowerOff(pool, server) || !mayPowerOff(pool, server)) continue;
    const key = `stop ${server.member.id}`;
    const description = `the cloud to stop server ${server.member.name}, whose node is unreachable`;
    if (!plan.isDone(key)) plan.act({ kind: "stop", key, description, server });
    if (!plan.wait({ reason: "NodeUnreachable", key, limitMs: spec.rollout.bootTimeout, describe: () => description }))
      continue;
    plan.fail(
      "NodeUnreachable",
      `Waited ${formatDuration(spec.rollout.bootTimeout)} for ${description}. Check it in the cloud.`,
      "stop",
    );
  }
}

/** Returns true while a node that has just stopped being Ready is given time to return. Its pods only look unready. */
export function waitOutGracePeriod({ plan, spec, operation }: PoolContext, server: Server): boolean {
  const { node, member, established } = server;
  if (!node || node.ready || member.status !== "running" || !established) return false;
  if (operation.replacing?.includes(member.id) && !isUnreachable(node)) return false;
  const limitMs = Math.min(UNREACHABLE_GRACE_PERIOD_MS, spec.rollout.drainTimeout / 2);
  const isOver = plan.runTimer(`unreachable ${member.id}`, limitMs);
  if (!isOver)
    plan.wait({
      reason: "NodeUnreachable",
      describe: () => `node ${node.name}, which is not Ready, to return or be stopped`,
    });
  return !isOver;
}

export function awaitServersWithoutNode(pool: PoolContext): void {
  const { plan, spec, membership, forced } = pool;
  const server = forced ? undefined : membership.leaving.find((candidate) => isNodeDeleted(pool, candidate));
  if (!server) return;
  const limitMs = spec.rollout.drainTimeout;
  const describe = (): string =>
    `server ${nameOf(server)}: it runs but has no Node, so it cannot be drained. Restart its kubelet, or stop it.`;
  if (
    !plan.wait({
      reason: "NodeNotRegistered",
      key: "nodeless",
      limitMs,
      notBefore: plan.state.lastMoveAt,
      needsAttention: true,
      describe,
    })
  )
    return;
  plan.fail("NodeNotRegistered", `Waited ${formatDuration(limitMs)} for ${describe()}`, "stop");
}
