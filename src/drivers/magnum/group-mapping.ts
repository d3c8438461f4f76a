/** Converts between Magnum's node groups and the engine's groups. */
import type { Group, GroupSettings } from "../../engine/model/cloud.ts";
import type { GroupRequest } from "../../engine/ports.ts";
import { AUTOSCALED_LABEL, isClusterApi, type MagnumBackend, type MagnumDriverName } from "./backend.ts";
import { MICROVERSIONS } from "../../clients/openstack/magnum/records.ts";
import {
  type ClusterRecord,
  type GroupRecord,
  hasFailed,
  isDeleting,
  isInProgress,
} from "../../clients/openstack/magnum/records.ts";
import { magnumLabelsOf, mergeMagnumLabels } from "./rules.ts";

/** Every group that we create has this Magnum label, whose value is the pool's name. */
export const MAGNUM_POOL_LABEL = "node_rollout_pool";

export function statusOf(record: GroupRecord): Group["status"] {
  if (isDeleting(record)) return "deleting";
  if (hasFailed(record)) return "failed";
  return isInProgress(record) ? "changing" : "stable";
}

export function reasonOf(record: GroupRecord): string | undefined {
  if (!hasFailed(record)) return undefined;
  const reason = record.status_reason ?? record.status;
  if (!/\btrusts?\b|create_trust|OS-TRUST|application.credential|Missing required credential: roles/i.test(reason))
    return reason;
  return (
    `${reason} (Heat needs a Keystone trust for each new node group, and Keystone may refuse one to an application ` +
    "credential, or to a federated user whose role comes from a mapped group. Log in with a Keystone password, or ask " +
    "the cloud's operator to give the user the role directly or to let unrestricted credentials create trusts.)"
  );
}

/** Neither Cluster API driver gives nodes the labels and taints that Magnum records for their group. */
export const settingsOf = (record: GroupRecord, driver: MagnumDriverName): GroupSettings => ({
  role: record.role,
  volumeSize: record.docker_volume_size ?? undefined,
  labels: Object.fromEntries(
    Object.entries(record.labels).filter(([key]) => key !== MAGNUM_POOL_LABEL && key !== AUTOSCALED_LABEL),
  ),
  nodeLabels: isClusterApi(driver) ? {} : record.node_labels,
  taints: isClusterApi(driver) ? [] : (record.node_taints ?? []),
});

export const defaultSettings = (cluster: ClusterRecord): GroupSettings => ({
  role: "worker",
  volumeSize: cluster.docker_volume_size ?? undefined,
  labels: cluster.labels,
  nodeLabels: {},
  taints: [],
});

/**
 * A kubelet may not set most labels in these domains on its own Node, so Magnum refuses them. The engine sets them
 * after the node has registered.
 */
const isKubeletLabel = (key: string): boolean =>
  !/^([^/]+\.)?(kubernetes|k8s)\.io\//.test(key) || /^(kubelet|node)\.kubernetes\.io\//.test(key);

export function creationBody(request: GroupRequest, { minor, autoscaled, labels }: MagnumBackend): object {
  const { name, pool, size, imageId, flavor, template, settings } = request;
  return {
    name,
    node_count: size,
    image_id: imageId,
    // The Helm driver passes this value to Cluster API, which expects a name. See _process_node_groups in
    // https://github.com/openstack/magnum-capi-helm/blob/01548de292b0678e865568271d59cab4a299e68e/magnum_capi_helm/driver.py
    flavor_id: flavor.name,
    role: settings.role,
    // The request does not use `merge_labels`, which would bring back cluster labels that the pool has removed.
    labels: {
      ...mergeMagnumLabels(settings.labels, magnumLabelsOf(template)),
      [MAGNUM_POOL_LABEL]: pool,
      ...(autoscaled && !labels.auto_scaling_enabled && { [AUTOSCALED_LABEL]: "true" }),
    },
    ...(settings.volumeSize !== undefined && { docker_volume_size: settings.volumeSize }),
    ...(minor >= MICROVERSIONS.zero && { min_node_count: 0 }),
    // With autoscaling, a Cluster API driver ignores the count and starts the group at its minimum.
    ...(autoscaled && { min_node_count: size, max_node_count: size }),
    ...(minor >= MICROVERSIONS.nodeLabels && {
      node_labels: Object.fromEntries(Object.entries(settings.nodeLabels).filter(([key]) => isKubeletLabel(key))),
      node_taints: settings.taints.map(({ key, value, effect }) => (value ? { key, value, effect } : { key, effect })),
    }),
  };
}
