/** Tells a cluster upgrade from a change to a group. Magnum reports both as UPDATE_IN_PROGRESS. */
import type { Group } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { MagnumDriverName } from "./backend.ts";
import { groupOfNode } from "./membership.ts";
import {
  type ClusterRecord,
  type GroupSummary,
  hasFailed,
  isDeleting,
  isInProgress,
  isMaster,
} from "../../clients/openstack/magnum/records.ts";

export const isUpdating = ({ status }: { status: string }): boolean => status === "UPDATE_IN_PROGRESS";

/**
 * Describes the cluster's status if it is one in which Magnum's conductor drops a resize. See cluster_resize in
 * https://github.com/openstack/magnum/blob/22.0.0/magnum/conductor/handlers/cluster_conductor.py
 */
export function clusterUnavailableReason({ name, status }: ClusterRecord): string | undefined {
  if (status === "CREATE_IN_PROGRESS") return `cluster ${name} is still being created`;
  if (isDeleting({ status })) return `cluster ${name} is being deleted (${status})`;
  if (status.startsWith("UPDATE_") || status.endsWith("_COMPLETE")) return undefined;
  return `cluster ${name} is in status ${status}`;
}

/**
 * The VEXXHOST driver keeps the cluster in progress until every group is complete, so a failed group counts too. See
 * update_cluster_status in
 * https://github.com/vexxhost/magnum-cluster-api/blob/00cd894c9d67c0e4a2eb27301619e1094bf8f869/magnum_cluster_api/driver.py
 */
export const workersExplainUpdate = (groups: readonly GroupSummary[]): boolean =>
  groups.some((group) => !isMaster(group) && (isInProgress(group) || isDeleting(group) || hasFailed(group)));

export interface UpgradeCheckInput {
  readonly driver: MagnumDriverName;
  readonly cluster: ClusterRecord;
  /** All groups except those that we are changing. */
  readonly records: readonly GroupSummary[];
  readonly groups: ReadonlyMap<string, Group>;
  readonly nodes: readonly Node[];
  readonly templateImageId: string | undefined;
}

/** Looks for a sign of an upgrade that no resize of a worker group would cause. */
export function isUpgrading(input: UpgradeCheckInput): boolean {
  const { driver, cluster, records } = input;
  if (driver === "helm" && isPartlyUpgraded(input)) return true;
  if (!isUpdating(cluster)) return false;
  const updating = records.filter(isUpdating);
  if (driver === "heat") return hasOutdatedKubelet(input, updating);
  // An upgrade sets every group to UPDATE_IN_PROGRESS. It replaces the control plane first, and then the workers. See
  // upgrade_cluster in
  // https://github.com/vexxhost/magnum-cluster-api/blob/00cd894c9d67c0e4a2eb27301619e1094bf8f869/magnum_cluster_api/driver.py
  return updating.some((record) => isMaster(record) || isChangingImage(input, record));
}

/**
 * The Helm driver calls a group complete whenever its MachineDeployment is Running, which it also is between two steps
 * of a rolling update. See _update_worker_nodegroup_status in
 * https://github.com/openstack/magnum-capi-helm/blob/a8b82c24/magnum_capi_helm/driver.py
 */
const isPartlyUpgraded = (input: UpgradeCheckInput): boolean =>
  input.records.some(
    (record) =>
      isChangingImage(input, record) &&
      input.groups.get(record.name)?.members.some(({ imageId }) => imageId === input.templateImageId),
  );

function isChangingImage({ groups, templateImageId }: UpgradeCheckInput, { name }: GroupSummary): boolean {
  const group = groups.get(name);
  if (!group || templateImageId === undefined) return false;
  const followsTemplate = group.imageId === templateImageId;
  return followsTemplate && group.members.some(({ imageId }) => imageId !== undefined && imageId !== templateImageId);
}

const versionIn = (text: string | undefined): string | undefined => /\d+\.\d+\.\d+/.exec(text ?? "")?.[0];

/**
 * Under Heat the default groups share a stack, so default-master is in progress during every resize of default-worker.
 * An upgrade is recognized instead by the `kube_tag` label, which it changes before any kubelet.
 */
function hasOutdatedKubelet({ cluster, nodes }: UpgradeCheckInput, updating: readonly GroupSummary[]): boolean {
  const wanted = versionIn(cluster.labels.kube_tag);
  if (wanted === undefined) return false;
  const workers = updating.filter((group) => !isMaster(group));
  return nodes.some(
    (node) => groupOfNode(node, "heat", workers)?.is_default && (versionIn(node.kubeletVersion) ?? wanted) !== wanted,
  );
}
