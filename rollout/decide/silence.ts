/** Old servers that run but do not answer. Nothing confirms that their pods have stopped, so they are never forced. */
import type { Pool } from "./pool.ts";
import { nameOf, type Server } from "./roster.ts";
import { duration } from "./words.ts";

/** As long as Kubernetes itself tolerates an unreachable node. */
const BLIP_MS = 5 * 60_000;

/** Its Node was deleted, and its pods may well still run. */
export const hasLostItsNode = ({ snapshot }: Pool, { node, member, established }: Server): boolean =>
  !node && member.status === "running" && (established || snapshot.cluster.hasHadNode(member.id));

/** Its pods read as unready only because it has just gone silent, and it may be back in a moment. */
export function mayBeBlip({ plan, spec }: Pool, server: Server): boolean {
  const { node, member, established } = server;
  if (!node || node.ready || member.status !== "running" || !established) return false;
  const limitMs = Math.min(BLIP_MS, spec.rollout.drainTimeout / 2);
  const isOver = plan.elapses(`silence ${member.id}`, limitMs);
  if (!isOver) plan.wait({ describe: () => `node ${node.name}, which is not Ready, to return or be stopped` });
  return !isOver;
}

export function awaitNodeless(pool: Pool): void {
  const { plan, spec, roster, forced } = pool;
  const server = forced ? undefined : roster.leaving.find((candidate) => hasLostItsNode(pool, candidate));
  if (!server) return;
  const limitMs = spec.rollout.drainTimeout;
  const describe = (): string =>
    `server ${nameOf(server)}: it runs but has no Node, so it cannot be drained. Restart its kubelet, or stop it.`;
  if (!plan.wait({ key: "nodeless", limitMs, notBefore: plan.mission.lastMoveAt, pressing: true, describe })) return;
  plan.fail(`Waited ${duration(limitMs)} for ${describe()} Then run "pulumi up" to go on.`, "stop");
}
