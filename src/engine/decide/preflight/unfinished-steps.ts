/** Decides what a resumed or redirected operation does with the steps that an earlier run left half done. */
import type { Goal } from "../../goal.ts";
import type { Journal, Operation, GroupTemplate, InPlaceUpdate } from "../../journal.ts";
import { isRebuild } from "../../model/in-place.ts";
import { nodeStateOf, type NodeStep } from "../../model/node-state.ts";
import { growsItsWaves } from "../bounds.ts";
import { isUnsent } from "../scale-down/removal.ts";
import type { Snapshot } from "../snapshot.ts";

/** Returns an update that runs once more, whatever the cloud shows. */
const repeatedUpdate = ({ cluster }: Snapshot, { serverId }: InPlaceUpdate): InPlaceUpdate => ({
  serverId,
  bootId: cluster.nodeOfServer(serverId)?.bootId,
  again: true,
});

function updateAfterStop(snapshot: Snapshot, target: GroupTemplate, update: InPlaceUpdate): InPlaceUpdate {
  const { serverId, bootId } = update;
  const node = snapshot.cluster.nodeOfServer(serverId);
  const isBack = node?.ready === true && node.bootId !== bootId;
  return isRebuild(target) && !isBack ? repeatedUpdate(snapshot, update) : { serverId, bootId };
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
  // The update hooks may have ordered a restart that has not happened yet.
  if (!isRebuild(former))
    return stopped
      ? []
      : updates.map((update) => ({ serverId: update.serverId, bootId: update.bootId, superseded: true }));
  // A control-plane server's etcd member may be gone already, and only a rebuild joins it again.
  return target.controlPlane && isRebuild(target) ? updates.map((update) => repeatedUpdate(snapshot, update)) : [];
}

const STEPS_AFTER_PROOF: ReadonlySet<NodeStep> = new Set(["proven", "entering", "serving"]);

/**
 * Only the lost journal knew which servers were due for an update in place, and which were in the middle of one. So each
 * whose node the rollout has marked, and not yet proven, is updated whatever it reports.
 */
export function withLostUpdatesDue({ cloud, cluster }: Snapshot, pool: string, operation: Operation): Operation {
  const { target } = operation;
  const members = (target?.inPlace && cloud.groups.get(target.group)?.members) ?? [];
  const marked = members.flatMap(({ id }) => {
    const node = cluster.nodeOfServer(id);
    const state = node && nodeStateOf(node);
    return state?.pool === pool && !STEPS_AFTER_PROOF.has(state.step) ? id : [];
  });
  return marked.length > 0 ? { ...operation, due: marked, changesServers: true } : operation;
}

/**
 * Lists the servers that booted and never joined before the rollout stopped. They are replaced, because their user
 * data, such as a join token, may have been corrected since.
 */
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

/** With `maxUnavailable: auto`, the pods may have come to need a node since its removal was journalled. */
export function withoutUncheckedRemovals({ cloud }: Snapshot, journal: Journal, goal: Goal): Journal {
  const { operation } = journal;
  if (!operation || !growsItsWaves(goal, operation.target)) return journal;
  const removals = operation.removals.filter(
    (removal) => !cloud.serverIds.has(removal.serverId) || !isUnsent(cloud.groups.get(removal.group), removal),
  );
  return { ...journal, operation: { ...operation, removals } };
}
