/** Magnum has one status, UPDATE_IN_PROGRESS, for an upgrade and for any change to a group. This tells them apart. */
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

/** The states in which Magnum's conductor drops a resize, in words. */
export function clusterUnavailableReason({ name, status }: ClusterRecord): string | undefined {
  if (status === "CREATE_IN_PROGRESS") return `cluster ${name} is still being created`;
  if (isDeleting({ status })) return `cluster ${name} is being deleted (${status})`;
  if (status.startsWith("UPDATE_") || status.endsWith("_COMPLETE")) return undefined;
  return `cluster ${name} is in status ${status}`;
}

/** Under vexxhost, even a failed group keeps the cluster in progress. */
export const workersExplainUpdate = (groups: readonly GroupSummary[]): boolean =>
  groups.some((group) => !isMaster(group) && (isInProgress(group) || isDeleting(group) || hasFailed(group)));

export interface UpgradeCheckInput {
  readonly driver: MagnumDriverName;
  readonly cluster: ClusterRecord;
  /** The groups, less those that we are changing. */
  readonly records: readonly GroupSummary[];
  readonly groups: ReadonlyMap<string, Group>;
  readonly nodes: readonly Node[];
  readonly templateImageId: string | undefined;
}

/** Whether something shows that no resize of a worker group would cause. */
export function isUpgrading(input: UpgradeCheckInput): boolean {
  const { driver, cluster, records } = input;
  if (!isUpdating(cluster)) return false;
  const updating = records.filter(isUpdating);
  if (driver === "heat") return hasOutdatedKubelet(input, updating);
  // An upgrade marks every group and starts with the control plane; then it replaces the workers.
  return updating.some((record) => isMaster(record) || isChangingImage(input, record));
}

function isChangingImage({ driver, groups, templateImageId }: UpgradeCheckInput, { name }: GroupSummary): boolean {
  const group = groups.get(name);
  if (!group || templateImageId === undefined) return false;
  const followsTemplate = driver === "helm" || group.imageId === templateImageId;
  return followsTemplate && group.members.some(({ imageId }) => imageId !== undefined && imageId !== templateImageId);
}

const versionIn = (text: string | undefined): string | undefined => /\d+\.\d+\.\d+/.exec(text ?? "")?.[0];

/** default-master mirrors every resize of default-worker, so its status says nothing. An upgrade sets `kube_tag` first. */
function hasOutdatedKubelet({ cluster, nodes }: UpgradeCheckInput, updating: readonly GroupSummary[]): boolean {
  const wanted = versionIn(cluster.labels.kube_tag);
  if (wanted === undefined) return false;
  const workers = updating.filter((group) => !isMaster(group));
  return nodes.some(
    (node) => groupOfNode(node, "heat", workers)?.is_default && (versionIn(node.kubeletVersion) ?? wanted) !== wanted,
  );
}
