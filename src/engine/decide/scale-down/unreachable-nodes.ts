/** Old servers that run but do not answer. Nothing confirms that their pods have stopped, so they are never forced. */
import type { Node } from "../../model/cluster.ts";
import { isNodeEmpty } from "../drain/drain-rules.ts";
import type { PoolContext } from "../pool-context.ts";
import { nameOf, type Server } from "../pool-members.ts";
import { formatDuration } from "../../../lib/text.ts";

/** As long as Kubernetes itself tolerates an unreachable node. */
const UNREACHABLE_GRACE_PERIOD_MS = 5 * 60_000;

/** Its Node was deleted, and its pods may well still run. */
export const isNodeDeleted = ({ snapshot }: PoolContext, { node, member, established }: Server): boolean =>
  !node && member.status === "running" && (established || snapshot.cluster.hasHadNode(member.id));

/** Its kubelet is not heard at all. One that reports a fault still stops its pods when asked. */
export const isUnreachable = ({ unreachable }: Node): boolean => unreachable;

/** Only a power-off can show that its pods have stopped. */
export function needsPowerOff(pool: PoolContext, server: Server): boolean {
  const { node, member } = server;
  if (!node) return isNodeDeleted(pool, server);
  return (
    member.status === "running" && isUnreachable(node) && !isNodeEmpty(pool.snapshot.cluster, pool.spec.rollout, node)
  );
}

/** Powers off the cut-off servers that the operator has named, with consent. */
export function powerOffUnreachable(pool: PoolContext): void {
  const { plan, membership, spec } = pool;
  const { replace } = plan.state.goal;
  for (const server of replace?.mayStop ? membership.leaving : []) {
    if (!replace?.serverIds.includes(server.member.id) || !needsPowerOff(pool, server)) continue;
    const key = `stop ${server.member.id}`;
    const reason = `the cloud to stop server ${server.member.name}, whose node is unreachable`;
    if (!plan.isDone(key)) plan.act({ kind: "stop", key, reason, server });
    if (!plan.wait({ reason: "NodeUnreachable", key, limitMs: spec.rollout.bootTimeout, describe: () => reason }))
      continue;
    plan.fail(
      "NodeUnreachable",
      `Waited ${formatDuration(spec.rollout.bootTimeout)} for ${reason}. Check it in the cloud.`,
      "stop",
    );
  }
}

/** Its pods read as unready only because it has just gone silent, and it may be back in a moment. */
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
