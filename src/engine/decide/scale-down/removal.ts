/** Removes drained servers: the journal first, then the cloud, then their Node objects. */
import type { Removal } from "../../journal.ts";
import type { Group } from "../../model/cloud.ts";
import type { Node } from "../../model/cluster.ts";
import { groupKey } from "../actions.ts";
import { hostOf, leaveEtcd } from "../control-plane/etcd.ts";
import { followHosts, goneHosts } from "../control-plane/hosts.ts";
import { cordonAgain, isVacant } from "./leaving-nodes.ts";
import { passesHooks } from "../hooks.ts";
import { amend, type Pool } from "../pool-context.ts";
import { isUp, nameOf, type Server } from "../pool-members.ts";
import { beginUpdates } from "../scale-up/in-place-updates.ts";
import { duration, listed, sentence } from "../../../lib/text.ts";

/** Keeps the journal small. */
const MAX_BATCH = 500;

/** A group that cannot be resized to nothing is deleted instead. */
function clearGroup({ plan }: Pool, group: Group): void {
  const reason = `the cloud to remove all servers of node group ${group.name}`;
  plan.act({ kind: group.can.reachZero ? "empty" : "delete", key: groupKey(group.name), reason, group });
}

function forget(pool: Pool, forgotten: readonly Removal[], gone: boolean): void {
  if (forgotten.length === 0) return;
  const set = new Set(forgotten);
  amend(pool, ({ removals, removed }) => ({
    removals: removals.filter((removal) => !set.has(removal)),
    removed: removed + (gone ? forgotten.length : 0),
  }));
}

/** True once the Node is gone, or belongs to a later server that took its name. */
function bury({ plan, snapshot }: Pool, node: Node | undefined): boolean {
  if (!node || (node.machineId !== undefined && snapshot.cloud.serverIds.has(node.machineId))) return true;
  const key = `deleteNode ${node.uid}`;
  if (plan.isDone(key)) return true;
  plan.act({ kind: "deleteNode", key, reason: `deleting Node ${node.name}, whose server is gone`, node });
  return false;
}

/** Servers that never seemed to join, until a fresh read agrees: a stalled watch would have hidden their Nodes. */
function unverified({ plan, snapshot }: Pool, gone: readonly Removal[]): ReadonlySet<string> {
  const serverIds = gone.map(({ serverId }) => serverId).filter((id) => !snapshot.cluster.hasHadNode(id));
  const key = `findNodes ${serverIds.join(" ")}`;
  if (serverIds.length === 0 || plan.isDone(key)) return new Set();
  plan.act({ kind: "findNodes", key, reason: "looking for Nodes whose servers are gone", serverIds });
  return new Set(serverIds);
}

const isTakenUp = (group: Group, { sizeAfter }: Removal): boolean =>
  group.status === "deleting" || group.size <= sizeAfter;

const isGoing = ({ members }: Group, { serverId }: Removal): boolean =>
  members.some(({ id, status }) => id === serverId && status === "deleting");

function request(pool: Pool, group: Group, batch: readonly Removal[]): void {
  const { plan, roster } = pool;
  const key = groupKey(group.name);
  const ids = new Set(batch.map(({ serverId }) => serverId));
  const servers = roster.departing.filter(({ member }) => ids.has(member.id));
  const sizeAfter = batch[0]?.sizeAfter ?? 0;
  const isUnchanged =
    sizeAfter === 0
      ? ![...roster.leaving, ...roster.staying].some((server) => server.group === group)
      : group.size - servers.length === sizeAfter;
  const mayGo = (server: Server): boolean => isVacant(pool, server) && !(pool.bounds.isOverdrawn && isUp(server));
  if (!isUnchanged || (!pool.forced && !servers.every(mayGo))) {
    if (!plan.mission.busy.has(key)) forget(pool, batch, false);
    return;
  }
  // A Node may have registered, or been uncordoned, since its removal was journalled.
  const open = pool.forced ? [] : servers.filter(isUp).filter(({ node }) => !node.cordoned);
  for (const server of open) cordonAgain(pool, server);
  if (open.length > 0 || !servers.every((server) => leaveEtcd(pool, hostOf(server), server))) return;
  const reason = `the cloud to remove ${listed(servers.map(nameOf))}`;
  if (sizeAfter === 0) clearGroup(pool, group);
  else plan.act({ kind: "remove", key, reason, group, members: servers.map(({ member }) => member) });
}

function awaitGone(pool: Pool, group: Group | undefined, removals: readonly Removal[]): void {
  const { plan, spec } = pool;
  const names = removals.map(
    ({ nodeName, serverId }) => nodeName ?? group?.members.find(({ id }) => id === serverId)?.name ?? serverId,
  );
  const standing = group?.members.filter(({ status }) => status !== "deleting") ?? [];
  const spared = removals.filter(
    (removal) => group && isTakenUp(group, removal) && standing.some(({ id }) => id === removal.serverId),
  );
  if (group?.status === "stable" && group.size > 0 && spared.length > 0 && standing.length <= group.size) {
    forget(pool, spared, false);
    const advice = 'Check which servers went, and run "pulumi up" again.';
    return plan.fail(
      `Node group ${group.name} shrank, but kept ${listed(names)}, which it was to remove. ${advice}`,
      "stop",
    );
  }
  const limitMs = spec.rollout.bootTimeout;
  const describe = (): string => `the cloud to remove ${listed(names)}`;
  if (!plan.wait({ key: `removal ${removals[0]?.serverId ?? ""}`, limitMs, describe })) return;
  const reason = group?.statusReason ? ` ${sentence(group.statusReason)}` : "";
  const advice = 'Check these servers in Nova, then run "pulumi up" to go on.';
  plan.fail(`Waited ${duration(limitMs)} for ${describe()}.${reason} ${advice}`, "stop");
}

/** Carries on with the removals in the journal, and clears Nodes that have lost their servers some other way. */
export function followRemovals(pool: Pool): void {
  const { snapshot, operation, roster } = pool;
  const { cloud, cluster } = snapshot;
  followHosts(pool);
  const isGone = ({ serverId }: Removal): boolean => !cloud.serverIds.has(serverId);
  const gone = operation.removals.filter(isGone);
  const unjoined = gone.filter(({ nodeName }) => nodeName === undefined);
  const doubtful = unverified(pool, unjoined);
  const finished = gone
    .filter(({ serverId }) => !doubtful.has(serverId))
    .filter(({ serverId }) => !goneHosts(pool).some((host) => host.serverId === serverId))
    .filter(({ serverId }) => bury(pool, cluster.nodeOfServer(serverId)))
    .filter(({ serverId, nodeName }) => !nodeName || passesHooks(pool, "postDelete", { node: nodeName, serverId }));
  forget(pool, finished, true);
  const standing = operation.removals.filter((removal) => !isGone(removal));
  for (const [name, removals] of Map.groupBy(standing, ({ group }) => group)) {
    const group = cloud.groups.get(name);
    const unsent = group ? removals.filter((removal) => !isTakenUp(group, removal) && !isGoing(group, removal)) : [];
    if (group && unsent.length > 0) request(pool, group, unsent);
    awaitGone(pool, group, removals);
  }
  const journalled = new Set(operation.removals.map(({ nodeName }) => nodeName));
  for (const group of roster.groups) {
    const stale = group.staleNodes.filter((name) => !journalled.has(name)).map((name) => cluster.nodes.get(name));
    for (const node of stale) if (leaveEtcd(pool, hostOf({ node }))) bury(pool, node);
    const isAbandoned = group !== roster.target && group.size > 0 && group.status !== "deleting";
    if (isAbandoned && group.members.length === 0 && !pool.plan.mission.goal.drainOnly) clearGroup(pool, group);
  }
}

/** Each of its places is known to hold a server, or to have lost one. */
export const isAccountedFor = ({ members, vacant = 0, size }: Group): boolean => members.length + vacant === size;

/** Whether chosen servers can be removed from this group now, with no risk that another goes instead. */
export const canShrinkByName = (group: Group, leaving: ReadonlySet<string>): boolean =>
  group.can.removeByName &&
  isAccountedFor(group) &&
  group.members.every(({ id, status }) => status !== "deleting" && (status !== "building" || leaving.has(id)));

/** Journals the removal or the update of as many of these drained servers as the floor and their groups allow. */
export function beginRemovals(pool: Pool, drained: readonly Server[], wholeGroupsOnly: boolean): void {
  const { operation, roster, plan } = pool;
  const remaining = Map.groupBy([...roster.leaving, ...roster.staying], ({ group }) => group);
  const isProven = ({ standing }: Server): number => Number(standing !== "proving");
  const isOutdated = ({ outdated }: Server): boolean => outdated;
  let removable = pool.bounds.removable - beginUpdates(pool, drained.filter(isOutdated));
  const sorted = drained
    .filter((server) => !isOutdated(server))
    .sort((a, b) => isProven(a) - isProven(b) || Number(a.established) - Number(b.established));
  for (const [group, servers] of Map.groupBy(sorted, (server) => server.group)) {
    const earlier = operation.removals.filter((removal) => removal.group === group.name);
    if (plan.mission.busy.has(groupKey(group.name)) || earlier.some((removal) => !isTakenUp(group, removal))) continue;
    const allowed = [...servers.filter((server) => !isUp(server)), ...servers.filter(isUp).slice(0, removable)];
    const isWhole =
      allowed.length === remaining.get(group)?.length && (group !== roster.target || pool.bounds.size === 0);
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
    amend(pool, ({ removals }) => ({ removals: [...removals, ...added] }));
  }
}
