/** Updates drained servers in place: the journal first, then the step, then proof of the restart. */
import { lagOf, MIXED } from "../../model/in-place.ts";
import type { Update } from "../../journal.ts";
import { awaitEtcd, hostOf, keepsItsMember, leaveEtcd, objectionToSparing } from "../control-plane/etcd.ts";
import type { Doubt } from "../readiness/daemonset-health.ts";
import { cordonAgain, isVacant } from "../scale-down/leaving-nodes.ts";
import { contextOf } from "../hooks.ts";
import { amend, type Pool } from "../pool-context.ts";
import { addressesOf, isUp, nameOf, type Server } from "../pool-members.ts";

/** Journals as many of these drained servers as the floor allows. Returns how many Ready nodes that takes. */
export function beginUpdates(pool: Pool, drained: readonly Server[]): number {
  const { plan, name, bounds, operation } = pool;
  const working = drained.filter(isUp).slice(0, bounds.removable);
  // One that is off would stay off.
  const batch = [...drained.filter((server) => !isUp(server) && server.member.status !== "off"), ...working];
  if (batch.length === 0) return 0;
  const ids = new Set(batch.map(({ member }) => member.id));
  amend(pool, ({ updates = [], established }) => ({
    updates: [...updates, ...batch.map(({ member, node }) => ({ serverId: member.id, bootId: node?.bootId }))],
    established: established.filter((id) => !ids.has(id)),
  }));
  const journal = plan.writes.get(name);
  if (journal && operation.target?.inPlace?.method === "rebuild") {
    const { group: rebuilt } = operation.target;
    const generations = journal.generations.map(({ group, hash }) => ({
      group,
      hash: group === rebuilt ? MIXED : hash,
    }));
    plan.writes.set(name, { ...journal, generations });
  }
  return working.length;
}

const hasRestarted = ({ node }: Server, { bootId }: Update): boolean =>
  node?.bootId !== undefined && node.bootId !== bootId;

const lagIn = ({ operation: { target } }: Pool, { member, node }: Server): string | undefined =>
  target && lagOf(target, member, node);

function revise(pool: Pool, { serverId }: Update, next: Update | undefined): void {
  amend(pool, ({ updates = [] }) => ({
    updates: updates.flatMap((update) => (update.serverId === serverId ? (next ?? []) : update)),
  }));
}

export const finishUpdate = (pool: Pool, update: Update): void => revise(pool, update, undefined);

function isClearOfEtcd(pool: Pool, server: Server): boolean {
  if (!keepsItsMember(pool, server)) return leaveEtcd(pool, hostOf(server), server);
  const objection = objectionToSparing(pool, server);
  if (objection !== undefined) awaitEtcd(pool, objection);
  return objection === undefined;
}

function hasTakenEffect(pool: Pool, server: Server, update: Update): boolean {
  const isRebuild = pool.operation.target?.inPlace?.method === "rebuild";
  const showsItself = isRebuild && (!update.again || server.member.status === "building");
  return lagIn(pool, server) === undefined && (showsItself || hasRestarted(server, update));
}

/** True once the server is still drained, and the journal has the boot that the step will end. */
function isPrepared(pool: Pool, server: Server, update: Update): boolean {
  const { member, node } = server;
  const isNeeded = pool.bounds.isOverdrawn && isUp(server) && !update.again;
  // It has got a pod, lost its power or become needed since, and is dealt with afresh.
  if (!isVacant(pool, server) || member.status === "off" || isNeeded) finishUpdate(pool, update);
  else if (node && !node.cordoned) cordonAgain(pool, { ...server, node });
  else if (hasRestarted(server, update)) revise(pool, update, { ...update, bootId: node?.bootId });
  else return pool.plan.order?.kind !== "pause" && isClearOfEtcd(pool, server);
  return false;
}

function awaitSuperseded(pool: Pool, server: Server, update: Update): void {
  const describe = (): string => `node ${nameOf(server)} to restart, as its earlier update hooks may have told it to`;
  const wait = { key: `restart ${update.serverId}`, limitMs: pool.spec.rollout.bootTimeout, describe };
  if (hasRestarted(server, update) || pool.plan.wait(wait)) finishUpdate(pool, update);
}

/** Carries out the step. After a kill it is repeated, unless the server shows that it took effect. */
export function sendUpdate(pool: Pool, server: Server, update: Update): void {
  if (update.superseded) return awaitSuperseded(pool, server, update);
  const { plan, operation, spec } = pool;
  const { id: serverId } = server.member;
  const key = `${serverId}-update-${operation.id}`;
  const imageId = operation.target?.inPlace?.method === "rebuild" ? operation.target.imageId : undefined;
  const reason = `${imageId === undefined ? "the update hooks" : "the rebuild"} of node ${nameOf(server)}`;
  plan.wait({ describe: () => reason });
  if (plan.mission.busy.has(key)) return;
  if (plan.isDone(key) || (plan.errorOf(key) === undefined && hasTakenEffect(pool, server, update))) {
    return revise(pool, update, { ...update, sent: true });
  }
  if (!isPrepared(pool, server, update)) return;
  const context = { ...contextOf(pool, "update", key), node: nameOf(server), serverId, addresses: addressesOf(server) };
  const step = imageId === undefined ? { hooks: spec.hooks.update, context } : { imageId };
  plan.act({ kind: "update", key, reason, server, step }, "configured");
}

/** Why the server is not yet known to have come back on the new version. */
export function updateDoubtAbout(pool: Pool, server: Server): Doubt | undefined {
  if (server.update && !hasRestarted(server, server.update)) {
    const fault = server.member.fault === undefined ? "" : ` (${server.member.fault})`;
    return { text: `it has not restarted since its update began${fault}` };
  }
  const lag = lagIn(pool, server);
  return lag === undefined ? undefined : { text: lag };
}
