/** Removes drained servers: the journal first, then the cloud, then their Node objects. */
import { traitsOf } from "../../goal.ts";
import type { ServerRemoval } from "../../journal.ts";
import { cloudForPool, type Group } from "../../model/cloud.ts";
import type { Node } from "../../model/cluster.ts";
import { groupKey } from "../actions.ts";
import { deletedHosts, ensureEtcdMemberRemoved, hostOf, reconcileHosts } from "../control-plane/etcd.ts";
import { cordonAgain, isServerEmpty } from "./leaving-nodes.ts";
import { hasYetToLeaveBalancers } from "./load-balancers.ts";
import { isBlockedByLock } from "./locked-servers.ts";
import { ensureHooksPassed } from "../hooks.ts";
import { updateOperation, type PoolContext } from "../pool-context.ts";
import { isUp, nameOf, type Server } from "../pool-members.ts";
import { beginUpdates } from "../scale-up/in-place-updates.ts";
import { formatDuration, formatList, asSentence } from "../../../lib/text.ts";

/** The limit keeps the journal small. */
const MAX_BATCH = 500;

/** A group that cannot be resized to nothing is deleted instead. */
function emptyOrDeleteGroup({ plan }: PoolContext, group: Group): void {
  const description = `the cloud to remove all servers of node group ${group.name}`;
  plan.act({ kind: group.can.reachZero ? "empty" : "delete", key: groupKey(group.name), description, group });
}

function dropRemovals(pool: PoolContext, dropped: readonly ServerRemoval[], gone: boolean): void {
  if (dropped.length === 0) return;
  const set = new Set(dropped);
  const goneIds = new Set(gone ? dropped.map(({ serverId }) => serverId) : []);
  updateOperation(pool, ({ removals, removed, removedNew = 0, established }) => ({
    removals: removals.filter((removal) => !set.has(removal)),
    removed: removed + goneIds.size,
    removedNew: removedNew + goneIds.difference(new Set(established)).size,
  }));
}

/** Returns true once the Node is gone, or belongs to a later server that took its name. */
function ensureNodeDeleted({ plan, snapshot }: PoolContext, node: Node | undefined): boolean {
  if (!node || (node.machineId !== undefined && snapshot.cloud.serverIds.has(node.machineId))) return true;
  const key = `deleteNode ${node.uid}`;
  if (plan.isDone(key)) return true;
  plan.act({ kind: "deleteNode", key, description: `deleting Node ${node.name}, whose server is gone`, node });
  return false;
}

/** Returns the servers that never seemed to join, until a fresh read agrees. A stalled watch could hide their Nodes. */
function lookUpMissingNodes({ plan, snapshot }: PoolContext, gone: readonly ServerRemoval[]): ReadonlySet<string> {
  const serverIds = gone.map(({ serverId }) => serverId).filter((id) => !snapshot.cluster.hasHadNode(id));
  const key = `findNodes ${serverIds.join(" ")}`;
  if (serverIds.length === 0 || plan.isDone(key)) return new Set();
  plan.act({ kind: "findNodes", key, description: "looking for Nodes whose servers are gone", serverIds });
  return new Set(serverIds);
}

const isAcceptedByCloud = (group: Group, { sizeAfter }: ServerRemoval): boolean =>
  group.status === "deleting" || group.size <= sizeAfter;

const isDeleting = ({ members }: Group, { serverId }: ServerRemoval): boolean =>
  members.some(({ id, status }) => id === serverId && status === "deleting");

export const isUnsent = (group: Group | undefined, removal: ServerRemoval): boolean =>
  group !== undefined && !isAcceptedByCloud(group, removal) && !isDeleting(group, removal);

function requestRemoval(pool: PoolContext, group: Group, batch: readonly ServerRemoval[]): void {
  const { plan, membership } = pool;
  const key = groupKey(group.name);
  const ids = new Set(batch.map(({ serverId }) => serverId));
  const servers = membership.removing.filter(({ member }) => ids.has(member.id));
  const sizeAfter = batch[0]?.sizeAfter ?? 0;
  const isUnchanged =
    sizeAfter === 0
      ? ![...membership.leaving, ...membership.staying].some((server) => server.group === group)
      : group.size - servers.length === sizeAfter;
  const mayGo = (server: Server): boolean =>
    isServerEmpty(pool, server) &&
    !hasYetToLeaveBalancers(pool, server) &&
    !(pool.bounds.isBelowMinAvailable && isUp(server));
  const isLocked = servers.some((server) => isBlockedByLock(pool, server));
  if (!isUnchanged || isLocked || (!pool.forced && !servers.every(mayGo))) {
    if (!plan.state.actionsInFlight.has(key)) dropRemovals(pool, batch, false);
    return;
  }
  // A Node may have registered, or been uncordoned, since its removal was journalled.
  const uncordoned = pool.forced ? [] : servers.filter(isUp).filter(({ node }) => !node.cordoned);
  for (const server of uncordoned) cordonAgain(pool, server);
  if (uncordoned.length > 0 || !servers.every((server) => ensureEtcdMemberRemoved(pool, hostOf(server), server)))
    return;
  const description = `the cloud to remove ${formatList(servers.map(nameOf))}`;
  if (sizeAfter === 0) emptyOrDeleteGroup(pool, group);
  else plan.act({ kind: "remove", key, description, group, members: servers.map(({ member }) => member) });
}

function awaitServersDeleted(pool: PoolContext, group: Group | undefined, removals: readonly ServerRemoval[]): void {
  const { plan, spec } = pool;
  const names = removals.map(
    ({ nodeName, serverId }) => nodeName ?? group?.members.find(({ id }) => id === serverId)?.name ?? serverId,
  );
  const existing = group?.members.filter(({ status }) => status !== "deleting") ?? [];
  const notRemoved = removals.filter(
    (removal) => group && isAcceptedByCloud(group, removal) && existing.some(({ id }) => id === removal.serverId),
  );
  if (group?.status === "stable" && group.size > 0 && notRemoved.length > 0 && existing.length <= group.size) {
    dropRemovals(pool, notRemoved, false);
    const advice = "Check which servers went.";
    return plan.fail(
      "WrongServerRemoved",
      `Node group ${group.name} shrank, but kept ${formatList(names)}, which it was to remove. ${advice}`,
      "stop",
    );
  }
  const limitMs = spec.rollout.bootTimeout;
  const { unavailable } = cloudForPool(pool.snapshot.cloud, pool.name);
  const describe = (): string => `the cloud to remove ${formatList(names)}${unavailable ? ` (${unavailable})` : ""}`;
  if (!plan.wait({ reason: "ServerDeleting", key: `removal ${removals[0]?.serverId ?? ""}`, limitMs, describe }))
    return;
  const reason = group?.statusReason ? ` ${asSentence(group.statusReason)}` : "";
  const advice = "Check these servers in the cloud.";
  plan.fail("ServerDeleting", `Waited ${formatDuration(limitMs)} for ${describe()}.${reason} ${advice}`, "stop");
}

/** Deletes the Nodes of servers that are gone, runs their postDelete hooks, and then drops them from the journal. */
function finishRemovals(pool: PoolContext, gone: readonly ServerRemoval[]): void {
  const unverifiedIds = lookUpMissingNodes(
    pool,
    gone.filter(({ nodeName }) => nodeName === undefined),
  );
  const finished: ServerRemoval[] = [];
  for (const removal of gone) {
    const { serverId, nodeName } = removal;
    if (unverifiedIds.has(serverId) || deletedHosts(pool).some((host) => host.serverId === serverId)) continue;
    if (!ensureNodeDeleted(pool, pool.snapshot.cluster.nodeOfServer(serverId))) continue;
    if (!nodeName || ensureHooksPassed(pool, "postDelete", { node: nodeName, serverId })) finished.push(removal);
  }
  dropRemovals(pool, finished, true);
}

/** Carries on with the removals in the journal, and clears Nodes that have lost their servers some other way. */
export function reconcileRemovals(pool: PoolContext): void {
  const { snapshot, operation, membership } = pool;
  const { cloud, cluster } = snapshot;
  reconcileHosts(pool);
  const isGone = ({ serverId }: ServerRemoval): boolean => !cloud.serverIds.has(serverId);
  finishRemovals(pool, operation.removals.filter(isGone));
  const existing = operation.removals.filter((removal) => !isGone(removal));
  for (const [name, removals] of Map.groupBy(existing, ({ group }) => group)) {
    const group = cloud.groups.get(name);
    const unsent = removals.filter((removal) => isUnsent(group, removal));
    if (group && unsent.length > 0) requestRemoval(pool, group, unsent);
    awaitServersDeleted(pool, group, removals);
  }
  const journalled = new Set(operation.removals.map(({ nodeName }) => nodeName));
  for (const group of membership.groups) {
    const stale = group.staleNodes.filter((name) => !journalled.has(name)).map((name) => cluster.nodes.get(name));
    for (const node of stale) if (ensureEtcdMemberRemoved(pool, hostOf({ node }))) ensureNodeDeleted(pool, node);
    const isAbandoned = group !== membership.target && group.size > 0 && group.status !== "deleting";
    if (isAbandoned && group.members.length === 0 && traitsOf(pool.plan.state.goal).managesServers)
      emptyOrDeleteGroup(pool, group);
  }
}

/** Every slot of the group is known either to hold a server or to have lost one. */
export const areAllMembersKnown = ({ members, missingServers = 0, size }: Group): boolean =>
  members.length + missingServers === size;

/** Whether chosen servers can be removed from this group now, with no risk that another goes instead. */
export const canShrinkByName = (group: Group, leaving: ReadonlySet<string>): boolean =>
  group.can.removeByName &&
  areAllMembersKnown(group) &&
  group.members.every(({ id, status }) => status !== "deleting" && (status !== "building" || leaving.has(id)));

/** Journals the removal or update of as many drained servers as `maxUnavailable` and their groups allow. */
export function beginRemovals(pool: PoolContext, drained: readonly Server[], wholeGroupsOnly: boolean): void {
  const { operation, membership, plan } = pool;
  const remaining = Map.groupBy([...membership.leaving, ...membership.staying], ({ group }) => group);
  const isProven = ({ readiness }: Server): number => Number(readiness !== "proving");
  const isOutdated = ({ outdated }: Server): boolean => outdated;
  const unlocked = drained.filter((server) => !isBlockedByLock(pool, server));
  let removable = pool.bounds.removableIfSpared - beginUpdates(pool, unlocked.filter(isOutdated));
  const sorted = unlocked
    .filter((server) => !isOutdated(server))
    .sort((a, b) => isProven(a) - isProven(b) || Number(a.established) - Number(b.established));
  for (const [group, servers] of Map.groupBy(sorted, (server) => server.group)) {
    const earlier = operation.removals.filter((removal) => removal.group === group.name);
    if (
      plan.state.actionsInFlight.has(groupKey(group.name)) ||
      earlier.some((removal) => !isAcceptedByCloud(group, removal))
    )
      continue;
    const allowed = [...servers.filter((server) => !isUp(server)), ...servers.filter(isUp).slice(0, removable)];
    const isWhole =
      allowed.length === remaining.get(group)?.length && (group !== membership.target || pool.bounds.size === 0);
    const batch = isWhole ? allowed : allowed.slice(0, MAX_BATCH);
    const ids = new Set(batch.map(({ member }) => member.id));
    if (batch.length === 0 || (!isWhole && (wholeGroupsOnly || !canShrinkByName(group, ids)))) continue;
    removable -= batch.filter(isUp).length;
    const sizeAfter = isWhole ? 0 : group.size - batch.length;
    const added = batch.map(({ member, node }) => ({
      serverId: member.id,
      group: group.name,
      nodeName: node?.name,
      sizeAfter,
    }));
    updateOperation(pool, ({ removals }) => ({ removals: [...removals, ...added] }));
  }
}
