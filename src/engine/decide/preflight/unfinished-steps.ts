/** What an operation that is resumed or redirected makes of the steps that it left half done. */
import type { Operation, GroupTemplate, InPlaceUpdate } from "../../journal.ts";
import type { Snapshot } from "../snapshot.ts";

/** The same step has to run once more, whatever the cloud shows. */
const again = ({ cluster }: Snapshot, { serverId }: InPlaceUpdate): InPlaceUpdate => ({
  serverId,
  bootId: cluster.nodeOfServer(serverId)?.bootId,
  again: true,
});

function updateAfterStop(snapshot: Snapshot, target: GroupTemplate, update: InPlaceUpdate): InPlaceUpdate {
  const { serverId, bootId } = update;
  const node = snapshot.cluster.nodeOfServer(serverId);
  const isBack = node?.ready === true && node.bootId !== bootId;
  return target.inPlace?.method === "rebuild" && !isBack ? again(snapshot, update) : { serverId, bootId };
}

export function carriedOverUpdates(
  snapshot: Snapshot,
  operation: Operation,
  target: GroupTemplate | undefined,
): Operation["updates"] {
  const { updates, stopped, target: former } = operation;
  if (!updates || !target || target.group !== former?.group) return undefined;
  if (target.hash === former.hash)
    return stopped ? updates.map((update) => updateAfterStop(snapshot, target, update)) : updates;
  // A restart that the hooks have ordered may be still to come.
  if (former.inPlace?.method !== "rebuild")
    return stopped
      ? []
      : updates.map((update) => ({ serverId: update.serverId, bootId: update.bootId, superseded: true }));
  // Its etcd member may be gone already, and only a rebuild joins it again.
  return target.controlPlane && target.inPlace?.method === "rebuild"
    ? updates.map((update) => again(snapshot, update))
    : [];
}

/** Servers that ran and never joined before a stop. Their user data, such as a token, may have been put right since. */
export function neverJoinedServers(
  { cloud, cluster }: Snapshot,
  operation: Operation,
  target: GroupTemplate | undefined,
): string[] {
  const group = operation.stopped && target ? cloud.groups.get(target.group) : undefined;
  if (!group?.can.removeByName || !group.can.resize) return [];
  const known = new Set([...operation.established, ...(operation.updates ?? []).map(({ serverId }) => serverId)]);
  return group.members
    .filter(
      ({ id, status }) =>
        status === "running" && !known.has(id) && !cluster.nodeOfServer(id) && !cluster.hasHadNode(id),
    )
    .map(({ id }) => id);
}
