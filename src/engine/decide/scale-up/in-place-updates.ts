/** Updates drained servers in place. Each update is journalled, then sent, and then confirmed by a restart. */
import { isRebuild, outdatedReason, MIXED_GENERATION_HASH } from "../../model/in-place.ts";
import type { InPlaceUpdate } from "../../journal.ts";
import {
  awaitEtcd,
  hostOf,
  keepsEtcdMember,
  ensureEtcdMemberRemoved,
  etcdRemovalBlockedReason,
} from "../control-plane/etcd.ts";
import type { NotReadyReason } from "../../model/node-readiness.ts";
import { cordonAgain, isServerEmpty } from "../scale-down/leaving-nodes.ts";
import { hasYetToLeaveBalancers } from "../scale-down/load-balancers.ts";
import type { UpdateStep } from "../actions.ts";
import { hookContextOf } from "../hooks.ts";
import { updateOperation, type PoolContext } from "../pool-context.ts";
import { addressesOf, isUp, nameOf, type Server } from "../pool-members.ts";
import { hasRestartedSince } from "../../model/node-readiness.ts";
import { waitForPowerOn } from "./power-on.ts";

/**
 * Journals an update for as many of these drained servers as `maxUnavailable` allows. Returns how many Ready nodes that
 * takes.
 */
export function beginUpdates(pool: PoolContext, drained: readonly Server[]): number {
  const { plan, name, bounds, operation } = pool;
  const running = drained.filter((server) => !waitForPowerOn(pool, server));
  const ready = running.filter(isUp).slice(0, bounds.removable);
  const batch = [...running.filter((server) => !isUp(server)), ...ready];
  if (batch.length === 0) return 0;
  const ids = new Set(batch.map(({ member }) => member.id));
  updateOperation(pool, ({ updates = [], established }) => ({
    updates: [...updates, ...batch.map(({ member, node }) => ({ serverId: member.id, bootId: node?.bootId }))],
    established: established.filter((id) => !ids.has(id)),
  }));
  const journal = plan.journalWrites.get(name);
  if (journal && operation.target && isRebuild(operation.target)) {
    const { group: rebuilt } = operation.target;
    const generations = journal.generations.map(({ group, hash }) => ({
      group,
      hash: group === rebuilt ? MIXED_GENERATION_HASH : hash,
    }));
    plan.journalWrites.set(name, { ...journal, generations });
  }
  return ready.length;
}

const hasRestarted = ({ node }: Server, { bootId }: InPlaceUpdate): boolean => hasRestartedSince(node, bootId);

const outdatedReasonOf = ({ operation: { target } }: PoolContext, { member, node }: Server): string | undefined =>
  target && outdatedReason(target, member, node);

function replaceUpdate(pool: PoolContext, { serverId }: InPlaceUpdate, next: InPlaceUpdate | undefined): void {
  updateOperation(pool, ({ updates = [] }) => ({
    updates: updates.flatMap((update) => (update.serverId === serverId ? (next ?? []) : update)),
  }));
}

/** The server is planned for an update again if it still needs one. */
const dropUpdate = (pool: PoolContext, update: InPlaceUpdate): void => replaceUpdate(pool, update, undefined);

export function finishUpdate(pool: PoolContext, update: InPlaceUpdate): void {
  dropUpdate(pool, update);
  updateOperation(pool, ({ due }) => ({ due: due?.filter((id) => id !== update.serverId) }));
}

function ensureEtcdAllowsUpdate(pool: PoolContext, server: Server): boolean {
  if (!keepsEtcdMember(pool, server)) return ensureEtcdMemberRemoved(pool, hostOf(server), server);
  const blockedReason = etcdRemovalBlockedReason(pool, server);
  if (blockedReason !== undefined) awaitEtcd(pool, blockedReason);
  return blockedReason === undefined;
}

function hasTakenEffect(pool: PoolContext, server: Server, update: InPlaceUpdate): boolean {
  const hadImageBefore = update.again ?? pool.operation.due?.includes(update.serverId);
  const isVisibleInCloud = isRebuild(pool.operation.target) && (!hadImageBefore || server.member.status === "building");
  return outdatedReasonOf(pool, server) === undefined && (isVisibleInCloud || hasRestarted(server, update));
}

/** Returns true once the server is confirmed drained, and the journal has the boot id that the update will replace. */
function ensureReadyForUpdate(pool: PoolContext, server: Server, update: InPlaceUpdate): boolean {
  const { member, node } = server;
  const isNeeded =
    !update.again && isUp(server) && (pool.bounds.isBelowMinAvailable || hasYetToLeaveBalancers(pool, server));
  // The update is dropped and planned again if the server has gained a pod, lost power, become needed for
  // availability or joined a load balancer.
  if (!isServerEmpty(pool, server) || member.status === "off" || isNeeded) dropUpdate(pool, update);
  else if (node && !node.cordoned) cordonAgain(pool, { ...server, node });
  else if (hasRestarted(server, update)) replaceUpdate(pool, update, { ...update, bootId: node?.bootId });
  else return pool.plan.command?.kind !== "pause" && ensureEtcdAllowsUpdate(pool, server);
  return false;
}

function awaitSuperseded(pool: PoolContext, server: Server, update: InPlaceUpdate): void {
  const describe = (): string => `node ${nameOf(server)} to restart, as its earlier update may have told it to`;
  const wait = { key: `restart ${update.serverId}`, limitMs: pool.spec.rollout.bootTimeout, describe };
  if (hasRestarted(server, update) || pool.plan.wait({ reason: "NodeUpdating", ...wait })) dropUpdate(pool, update);
}

function stepOf(pool: PoolContext, server: Server, key: string): UpdateStep {
  const { target } = pool.operation;
  if (target && isRebuild(target)) return { method: "rebuild", imageId: target.imageId };
  if (target?.inPlace?.method === "reboot") return { method: "reboot" };
  const subject = { node: nameOf(server), serverId: server.member.id, addresses: addressesOf(server) };
  return {
    method: "hook",
    hooks: pool.spec.hooks.update,
    context: { ...hookContextOf(pool, "update", key), ...subject },
  };
}

/** Sends the update. A run that takes over repeats it, unless the server shows that it took effect. */
export function sendUpdate(pool: PoolContext, server: Server, update: InPlaceUpdate): void {
  if (update.superseded) return awaitSuperseded(pool, server, update);
  const { plan, operation } = pool;
  const key = `${server.member.id}-update-${operation.id}`;
  const step = stepOf(pool, server, key);
  const description = `the ${step.method === "hook" ? "update hooks" : step.method} of node ${nameOf(server)}`;
  plan.wait({ reason: "NodeUpdating", describe: () => description });
  if (plan.state.actionsInFlight.has(key)) return;
  if (plan.isDone(key) || (plan.errorOf(key) === undefined && hasTakenEffect(pool, server, update))) {
    return replaceUpdate(pool, update, { ...update, sent: true });
  }
  if (!ensureReadyForUpdate(pool, server, update)) return;
  plan.act({ kind: "update", key, description, server, step }, "configured");
}

/** Returns why the server is not yet known to have come back on the new version. */
export function updateNotReadyReason(pool: PoolContext, server: Server): NotReadyReason | undefined {
  if (server.update && !hasRestarted(server, server.update)) {
    const fault = server.member.fault === undefined ? "" : ` (${server.member.fault})`;
    return { reason: "NodeUpdating", text: `it has not restarted since its update began${fault}` };
  }
  const outdatedReason = outdatedReasonOf(pool, server);
  return outdatedReason === undefined ? undefined : { reason: "NodeUpdating", text: outdatedReason };
}
