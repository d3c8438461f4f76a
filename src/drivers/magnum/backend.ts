/** Works out which of Magnum's drivers runs a cluster, and what that driver can do. */
import type { GroupCapabilities, NamingRules } from "../../engine/model/cloud.ts";
import type { Labels, Node } from "../../engine/model/cluster.ts";
import { isUuid } from "../../config/schema/values.ts";
import {
  type ClusterRecord,
  type GroupRecord,
  hasFailed,
  isMaster,
  type TemplateRecord,
} from "../../clients/openstack/magnum/records.ts";
import { MICROVERSIONS } from "../../clients/openstack/magnum/records.ts";

export type MagnumDriverName = "heat" | "vexxhost" | "helm" | "unknown";

export interface MagnumBackend {
  readonly driver: MagnumDriverName;
  /** The newest microversion that Magnum offers, such as 10 for 1.10. */
  readonly minor: number;
  /** The cluster's labels, as the driver reads them. */
  readonly labels: Labels;
  /** An autoscaler in the management cluster owns the sizes. */
  readonly autoscaled: boolean;
}

const GROUP_LABELS = {
  heat: "magnum.openstack.org/nodegroup",
  vexxhost: "node.cluster.x-k8s.io/nodegroup",
  helm: "capi.stackhpc.com/node-group",
} as const;

export function groupLabelOf({ labels }: Node, driver: MagnumDriverName): string | undefined {
  if (driver !== "unknown") return labels[GROUP_LABELS[driver]];
  return Object.values(GROUP_LABELS)
    .map((key) => labels[key])
    .find(Boolean);
}

export function driverByStackId({ stack_id: id }: ClusterRecord): MagnumDriverName {
  if (!id) return "unknown";
  if (isUuid(id)) return "heat";
  if (/^kube-[a-z0-9]{5}$/.test(id)) return "vexxhost";
  return /-[a-z0-9]{12}$/.test(id) ? "helm" : "unknown";
}

/** The form of a stack id is only a hint, so the driver is unknown if the Nodes have another driver's label. */
export function driverOf(cluster: ClusterRecord, nodes: readonly Node[]): MagnumDriverName {
  const hinted = driverByStackId(cluster);
  const labelledBy = (driver: MagnumDriverName): boolean =>
    nodes.some((node) => groupLabelOf(node, driver) !== undefined);
  return labelledBy("unknown") && !labelledBy(hinted) ? "unknown" : hinted;
}

export function backendOf(
  driver: MagnumDriverName,
  minor: number,
  cluster: ClusterRecord,
  { template, autoscalesByDefault }: { template: TemplateRecord | undefined; autoscalesByDefault: boolean },
): MagnumBackend {
  const labels = { ...(driver === "helm" && template?.labels), ...cluster.labels };
  const label = labels.auto_scaling_enabled?.trim();
  const enabled = label ? /^(1|t|true|on|y|yes)$/i.test(label) : driver === "helm" && autoscalesByDefault;
  // Under Heat the autoscaler resizes through Magnum's API, as we do, so our resizes still take effect.
  return { driver, minor, labels, autoscaled: enabled && driver !== "heat" };
}

export const isClusterApi = (driver: MagnumDriverName): boolean => driver === "vexxhost" || driver === "helm";

/** We give this Magnum label to the groups that we make once `showsAutoscalingByDefault` has held. */
export const AUTOSCALED_LABEL = "node_rollout_autoscaled";

/**
 * From 1.4.0 on, the operator can have the Helm driver autoscale every cluster that has no label against it. That shows
 * only when the driver refuses a minimum of 0. See _validate_allowed_node_counts in
 * https://github.com/openstack/magnum-capi-helm/blob/a8b82c24/magnum_capi_helm/driver.py
 */
export const showsAutoscalingByDefault = (record: GroupRecord): boolean =>
  AUTOSCALED_LABEL in record.labels ||
  (hasFailed(record) && /Min node count must be greater than or equal to 1/.test(record.status_reason ?? ""));

const MAX_OBJECT_NAME_LENGTH = 63;

/**
 * The Helm chart cuts "<release>-<group>" to 63 characters, and the driver then never finds that MachineDeployment. See
 * https://github.com/azimuth-cloud/capi-helm-charts/blob/0.10.1/charts/openstack-cluster/templates/_helpers.tpl
 *
 * The VEXXHOST driver caches a server group's id by name for five minutes, even after it has deleted the group. See
 * get_server_group_id in https://github.com/vexxhost/magnum-cluster-api/blob/3890a362/magnum_cluster_api/utils.py
 */
export function namingRulesOf(driver: MagnumDriverName, { stack_id: release }: ClusterRecord): NamingRules {
  if (driver === "helm") return { maxLength: MAX_OBJECT_NAME_LENGTH - `${release ?? ""}-`.length };
  return { isSingleUse: driver === "vexxhost" };
}

/** If no group is given, this returns the capabilities of a group that we would create. */
export function capabilitiesOf(backend: MagnumBackend, group?: GroupRecord): GroupCapabilities {
  if (group && isMaster(group)) return { resize: false, removeByName: false, reachZero: false, delete: false };
  const { driver, minor, autoscaled } = backend;
  const resize = group ? !wasNeverBuilt(driver, group) && !isLeftToAutoscaler(backend, group) : !autoscaled;
  return {
    resize,
    removeByName: resize && (driver === "heat" || driver === "vexxhost"),
    reachZero: resize && !autoscaled && minor >= MICROVERSIONS.zero,
    delete: !group?.is_default,
  };
}

/**
 * A rebuilt server runs its first user data again. Under Cluster API the join token in it expires 15 minutes after the
 * node has joined: https://cluster-api.sigs.k8s.io/tasks/bootstrap/kubeadm-bootstrap/
 */
export function cannotRebuildReason(driver: MagnumDriverName, nodes: readonly Node[]): string | undefined {
  const isLabelledByHeat = nodes.some((node) => groupLabelOf(node, "heat") !== undefined);
  if (driver === "heat" || (driver === "unknown" && isLabelledByHeat)) return undefined;
  return driver === "unknown"
    ? "this Magnum driver is unknown, and the join token in a server's user data may have expired"
    : "Cluster API gives a server a join token that expires within minutes";
}

export const isLeftToAutoscaler = (backend: MagnumBackend, group: GroupRecord): boolean =>
  backend.autoscaled && !isMaster(group) && !followsCount(backend, group);

/** The group's creation failed before there was a stack or a MachineDeployment to resize. */
const wasNeverBuilt = (driver: MagnumDriverName, { status, stack_id }: GroupRecord): boolean =>
  status === "CREATE_FAILED" && (driver === "vexxhost" || (driver === "heat" && !stack_id));

/**
 * If a default group was given no limits, the Helm driver sets both to its count, so the autoscaler cannot resize it.
 * See _get_node_counts in
 * https://github.com/openstack/magnum-capi-helm/blob/01548de292b0678e865568271d59cab4a299e68e/magnum_capi_helm/driver.py
 */
const followsCount = ({ driver, labels }: MagnumBackend, group: GroupRecord): boolean =>
  driver === "helm" &&
  group.is_default &&
  group.min_node_count === 1 &&
  (group.max_node_count ?? labels.min_node_count ?? labels.max_node_count) === undefined;
