/** Refuses the changes to a control plane that no order of steps could make safe. */
import type { ConfigFault } from "../../../lib/errors.ts";
import { isControlPlane } from "../../model/nova-pool.ts";
import type { Node } from "../../model/cluster.ts";
import { etcdOf } from "../control-plane/etcd.ts";
import type { Pool } from "../pool-context.ts";
import { groupsOf, isUp } from "../pool-members.ts";
import { isNewer } from "./version-skew.ts";

/** The Ready nodes of the control plane that belong to no pool which this run deletes. */
function survivors({ snapshot }: Pool): Node[] {
  const { cluster, journals, missions } = snapshot;
  const nodesOf = (pool: string): Node[] => {
    const journal = journals.get(pool);
    const members = journal ? groupsOf(snapshot, journal).flatMap((group) => group.members) : [];
    return members.flatMap(({ id }) => cluster.nodeOfServer(id) ?? []);
  };
  const deleted = missions.filter(({ goal }) => !goal.shape && goal.spec.onDelete !== "retain");
  const going = new Set(deleted.flatMap(({ goal }) => nodesOf(goal.spec.name)));
  const pooled = [...journals.values()].flatMap(({ pool, settled }) => (settled?.controlPlane ? nodesOf(pool) : []));
  return [...pooled, ...cluster.nodes.values().filter(isControlPlane)].filter((node) => node.ready && !going.has(node));
}

/** A part of a control plane has to be drained, so that its members leave etcd. The whole of one cannot be. */
export function controlPlaneDeleteFaults(pool: Pool): ConfigFault[] {
  const { spec, plan, forced, roster } = pool;
  if (!spec.controlPlane || plan.mission.goal.shape) return [];
  const own = new Set(roster.leaving.map(({ node }) => node));
  const survivor = survivors(pool).find((node) => !own.has(node));
  if (!survivor && !forced) {
    const message = "cannot be drain for a control plane, which takes the cluster with it. Set it to retain or force.";
    return [{ path: "onDelete", message }];
  }
  if (!survivor || !forced || !spec.controlPlane.etcd) return [];
  const message =
    `cannot be force while node ${survivor.name} stays in the control plane: etcd would go on counting the deleted ` +
    "servers towards its quorum. Set it to drain, which removes their members one at a time, or to retain.";
  return [{ path: "onDelete", message }];
}

/**
 * A learner has no vote until it has caught up. kubeadm adds members that way from 1.29 on:
 * https://kubernetes.io/blog/2023/09/25/kubeadm-use-etcd-learner-mode/. k3s, RKE2 and Talos do in every version.
 */
const addsLearners = ({ kubeletVersion, osImage = "" }: Node): boolean =>
  isNewer(kubeletVersion, "v1.28") || /\+(k3s|rke2)/.test(kubeletVersion) || osImage.startsWith("Talos");

/** With two members etcd needs both, and neither can be removed once the other is down. */
export function loneNodeFaults(pool: Pool): ConfigFault[] {
  const { spec, roster, bounds, operation, onTrial } = pool;
  if (!spec.controlPlane || bounds.unordered === 0 || operation.rollback) return [];
  const servers = [...roster.staying, ...roster.leaving].filter(isUp);
  const reading = etcdOf(pool);
  if (!reading) {
    const goesFirst = servers.length === 1 && roster.leaving.length === 1 && bounds.removable > 0;
    if (!goesFirst || survivors(pool).some((node) => node !== servers[0]?.node)) return [];
    const message =
      "is too small: the only API server would go before its successor is there. Grow the control plane to 2.";
    return [{ path: "size", message }];
  }
  if ("trouble" in reading || reading.members.length !== 1) return [];
  if (onTrial || roster.leaving.length > 0) {
    const message =
      "is too small: etcd has one member, and would lose its quorum for good if that one's successor failed. " +
      "Grow the control plane to 3 with no other change, and then make this one.";
    return [{ path: "size", message }];
  }
  if (servers.every(({ node }) => addsLearners(node))) return [];
  const message =
    "cannot grow from one etcd member: kubeadm before 1.29 adds the second as a voter, so etcd loses its quorum " +
    "until that server has started. Upgrade the node, or join two more yourself and adopt them with another pool.";
  return [{ path: "size", message }];
}
