/** What is stored in the cluster may be copied, edited or from a later release, so it is checked before it is obeyed. */
import type { FieldError } from "../../../lib/errors.ts";
import type { Goal } from "../../goal.ts";
import type { Journal } from "../../journal.ts";
import { hasStateFromLaterRelease, nodeStateOf, POOL_LABEL } from "../../model/node-state.ts";
import type { Group } from "../../model/cloud.ts";
import type { Node } from "../../model/cluster.ts";
import type { Snapshot } from "../snapshot.ts";
import { PACKAGE_NAME } from "../../../lib/package-name.ts";

function groupsNamedIn({ cloud }: Snapshot, { generations, operation }: Journal): Group[] {
  const names = new Set([...generations, ...(operation?.removals ?? [])].map(({ group }) => group));
  return [...names].flatMap((name) => cloud.groups.get(name) ?? []);
}

const nodesIn = ({ cluster }: Snapshot, { members }: Group): Node[] =>
  members.flatMap(({ id }) => cluster.nodeOfServer(id) ?? []);

/**
 * A config may drop `adopt` and `renamedFrom` once they have been applied. The pool's label on the nodes then shows
 * that the group is its own.
 */
function belongsToPool(snapshot: Snapshot, { spec }: Goal, journal: Journal, group: Group): boolean {
  const isPool = (name: string | undefined): boolean =>
    name !== undefined && [spec.name, spec.renamedFrom].includes(name);
  if (group.controlPlane) return false;
  if (isPool(group.madeFor) || group.name === spec.adopt) return true;
  const nodes = nodesIn(snapshot, group);
  if (nodes.length > 0) return nodes.some((node) => isPool(node.labels[POOL_LABEL]) || isPool(nodeStateOf(node)?.pool));
  const isEmptied = group.members.every(({ status }) => status === "deleting");
  const hasOtherOwner = snapshot.journals
    .values()
    .some(({ pool, generations }) => !isPool(pool) && generations.some((other) => other.group === group.name));
  return isEmptied && !hasOtherOwner && (group.madeFor !== undefined || group.name === journal.adopted);
}

export function storedStateErrors(snapshot: Snapshot, goal: Goal, journal: Journal): FieldError[] {
  const { name } = goal.spec;
  const groups = groupsNamedIn(snapshot, journal);
  const foreign = groups.find((group) => !belongsToPool(snapshot, goal, journal, group));
  if (foreign) {
    const message =
      `the journal of pool ${name} names node group ${foreign.name}, which was neither made for this pool nor ` +
      "adopted by it. If the pool did adopt it, or had another name, restore adopt or renamedFrom. If not, delete " +
      `ConfigMap kube-system/node-rollout-${name}, so that the pool's own groups are found again.`;
    return [{ path: "", message, reason: "OwnershipConflict" }];
  }
  const nodeFromLaterRelease = groups.flatMap((group) => nodesIn(snapshot, group)).find(hasStateFromLaterRelease);
  if (!nodeFromLaterRelease) return [];
  const message = `node ${nodeFromLaterRelease.name} was annotated by a later release. Upgrade ${PACKAGE_NAME}.`;
  return [{ path: "", message, reason: "IncompatibleRelease" }];
}
