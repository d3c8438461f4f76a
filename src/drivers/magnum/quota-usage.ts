/** Works out what a node group takes besides its servers, which depends on Magnum's driver. */
import type { ClusterRecord } from "../../clients/openstack/magnum/records.ts";
import type { GroupSettings, QuotaUsage } from "../../engine/model/cloud.ts";
import type { Labels } from "../../engine/model/cluster.ts";
import { addAmounts } from "../../engine/model/quota.ts";
import { FLOATING_IPS, PORTS, SERVER_GROUPS, volumeAmounts, type VolumeSpec } from "../openstack/quota.ts";
import type { MagnumBackend } from "./backend.ts";

export interface UsageContext {
  readonly cluster: ClusterRecord;
  readonly backend: MagnumBackend;
  /**
   * The boot volume of a server whose labels ask for none, which shows the default in Magnum's own configuration. Its
   * size is 0 if such servers have no volume, and it is undefined while that is not known.
   */
  readonly defaultBootVolume: VolumeSpec | undefined;
}

/**
 * Only the VEXXHOST driver reads a volume's labels from the node group. See _set_volumes in
 * https://github.com/openstack/magnum/blob/22.0.0/magnum/drivers/heat/k8s_fedora_template_def.py
 */
export const volumeLabelsOf = ({ driver, labels }: MagnumBackend, groupLabels: Labels): Labels =>
  driver === "vexxhost" ? { ...labels, ...groupLabels } : labels;

export function bootVolumeOf(
  { backend, defaultBootVolume }: UsageContext,
  groupLabels: Labels,
): VolumeSpec | undefined {
  const labels = volumeLabelsOf(backend, groupLabels);
  const size = Number(labels.boot_volume_size ?? defaultBootVolume?.size);
  return size > 0 ? { size, type: labels.boot_volume_type ?? defaultBootVolume?.type } : undefined;
}

/**
 * Heat and the VEXXHOST driver make a server group for each node group, even an empty one. See
 * worker_nodes_server_group in
 * https://github.com/openstack/magnum/blob/22.0.0/magnum/drivers/k8s_fedora_coreos_v1/templates/kubecluster.yaml
 */
export function quotaUsageOf(
  context: UsageContext,
  { labels, volumeSize }: GroupSettings,
  maxMembers: number,
): QuotaUsage {
  const { cluster, backend } = context;
  const isHeat = backend.driver === "heat";
  const dockerVolume = isHeat && volumeSize ? { size: volumeSize, type: backend.labels.docker_volume_type } : undefined;
  const volumes = addAmounts(volumeAmounts(bootVolumeOf(context, labels)), volumeAmounts(dockerVolume));
  const perServer = { [PORTS]: 1, ...(isHeat && cluster.floating_ip_enabled && { [FLOATING_IPS]: 1 }), ...volumes };
  if (!isHeat && backend.driver !== "vexxhost") return { perServer };
  return {
    perServer,
    perGroup: { [SERVER_GROUPS]: 1 },
    maxServers: { name: "server group members", limit: maxMembers },
  };
}
