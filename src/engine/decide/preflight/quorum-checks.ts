/** Refuses the changes to a control plane that no order of steps could make safe. */
import { isRetainingDelete } from "../../goal.ts";
import type { FieldError } from "../../../lib/errors.ts";
import { isControlPlane } from "../../model/well-known.ts";
import type { Node } from "../../model/cluster.ts";
import { etcdOf } from "../control-plane/etcd.ts";
import type { PoolContext } from "../pool-context.ts";
import { groupsOf, isUp } from "../pool-members.ts";
import { isNewerMinorVersion } from "./version-skew.ts";

/** Lists the Ready control-plane nodes that belong to no pool which this run deletes. */
function remainingControlPlaneNodes({ snapshot }: PoolContext): Node[] {
  const { cluster, journals, rollouts } = snapshot;
  const nodesOf = (pool: string): Node[] => {
    const journal = journals.get(pool);
    const members = journal ? groupsOf(snapshot, journal).flatMap((group) => group.members) : [];
    return members.flatMap(({ id }) => cluster.nodeOfServer(id) ?? []);
  };
  const deleted = rollouts.filter(({ goal }) => goal.kind !== "apply" && !isRetainingDelete(goal));
  const going = new Set(deleted.flatMap(({ goal }) => nodesOf(goal.spec.name)));
  const pooled = [...journals.values()].flatMap(({ pool, settled }) => (settled?.controlPlane ? nodesOf(pool) : []));
  return [...pooled, ...cluster.nodes.values().filter(isControlPlane)].filter((node) => node.ready && !going.has(node));
}

/**
 * A pool that is part of a control plane must be drained, so that its members leave etcd. A whole control plane cannot
 * be drained, because a drain needs an API server.
 */
export function controlPlaneDeleteErrors(pool: PoolContext): FieldError[] {
  const { spec, plan, forced, membership } = pool;
  if (!spec.controlPlane || plan.state.goal.kind !== "delete") return [];
  const own = new Set(membership.leaving.map(({ node }) => node));
  const remainingNode = remainingControlPlaneNodes(pool).find((node) => !own.has(node));
  if (!remainingNode && !forced) {
    const message = "cannot be drain for a control plane, which takes the cluster with it. Set it to retain or force.";
    return [{ path: "onDelete", message, reason: "ControlPlaneAtRisk" }];
  }
  if (!remainingNode || !forced || !spec.controlPlane.etcd) return [];
  const message =
    `cannot be force while node ${remainingNode.name} stays in the control plane: etcd would go on counting the deleted ` +
    "servers towards its quorum. Set it to drain, which removes their members one at a time, or to retain.";
  return [{ path: "onDelete", message, reason: "ControlPlaneAtRisk" }];
}

/**
 * A learner has no vote until it has caught up. kubeadm adds members that way from 1.29 on:
 * https://kubernetes.io/blog/2023/09/25/kubeadm-use-etcd-learner-mode/. k3s, RKE2 and Talos do in every version.
 */
const addsLearners = ({ kubeletVersion, osImage = "" }: Node): boolean =>
  isNewerMinorVersion(kubeletVersion, "v1.28") || /\+(k3s|rke2)/.test(kubeletVersion) || osImage.startsWith("Talos");

/**
 * Growing from one etcd member passes through two. Then etcd needs both for its quorum, and neither can be removed once
 * the other is down.
 */
export function singleNodeControlPlaneErrors(pool: PoolContext): FieldError[] {
  const { spec, membership, bounds, operation, hasNewTemplate } = pool;
  if (!spec.controlPlane || bounds.unrequested === 0 || operation.rollback) return [];
  const servers = [...membership.staying, ...membership.leaving].filter(isUp);
  const reading = etcdOf(pool);
  if (!reading) {
    const goesFirst = servers.length === 1 && membership.leaving.length === 1 && bounds.removable > 0;
    if (!goesFirst || remainingControlPlaneNodes(pool).some((node) => node !== servers[0]?.node)) return [];
    const message =
      "is too small: the only API server would go before its successor is there. Grow the control plane to 2.";
    return [{ path: "size", message, reason: "ControlPlaneAtRisk" }];
  }
  if ("error" in reading || reading.members.length !== 1) return [];
  if (hasNewTemplate || membership.leaving.length > 0) {
    const message =
      "is too small: etcd has one member, and would lose its quorum for good if that one's successor failed. " +
      "Grow the control plane to 3 with no other change, and then make this one.";
    return [{ path: "size", message, reason: "ControlPlaneAtRisk" }];
  }
  if (servers.every(({ node }) => addsLearners(node))) return [];
  const message =
    "cannot grow from one etcd member: kubeadm before 1.29 adds the second as a voter, so etcd loses its quorum " +
    "until that server has started. Upgrade the node, or join two more yourself and adopt them with another pool.";
  return [{ path: "size", message, reason: "ControlPlaneAtRisk" }];
}
