/** Finds the settings of a pool that Magnum stores for its group, and that the cluster's driver never reads. */
import type { Template } from "../../engine/journal.ts";
import type { Problem } from "../../lib/errors.ts";
import { type MagnumLabels, rehashed } from "../openstack/template.ts";
import { isClusterApi, type MagnumDriverName } from "./backend.ts";
import { magnumLabelsOf } from "./rules.ts";

/**
 * The VEXXHOST driver takes all other labels from the cluster, and the Helm driver takes every one from there. See
 * https://github.com/vexxhost/magnum-cluster-api/blob/3890a362/magnum_cluster_api/resources.py and utils.py, and _label
 * in https://github.com/openstack/magnum-capi-helm/blob/a8b82c24/magnum_capi_helm/driver.py
 */
const VEXXHOST_GROUP_LABELS: ReadonlySet<string> = new Set([
  "availability_zone",
  "boot_volume_size",
  "boot_volume_type",
  "container_infra_prefix",
  "different_failure_domain",
  "max_node_count",
  "server_group_policies",
]);

const readsLabel = (driver: MagnumDriverName, key: string): boolean =>
  driver === "vexxhost" ? VEXXHOST_GROUP_LABELS.has(key) : driver !== "helm";

export interface IgnoredLabelChanges {
  readonly warnings: readonly Problem[];
  /** The hash that the template would have without those changes. */
  readonly equivalentHash?: string;
  readonly keys?: readonly string[];
}

export function ignoredLabelChanges(
  driver: MagnumDriverName,
  applied: MagnumLabels,
  template: Template,
): IgnoredLabelChanges {
  const wanted = magnumLabelsOf(template);
  const ignored = Object.keys({ ...applied, ...wanted }).filter(
    (key) => applied[key] !== wanted[key] && !readsLabel(driver, key),
  );
  if (ignored.length === 0) return { warnings: [] };
  const magnumLabels = Object.fromEntries([
    ...Object.entries(applied).filter(([key]) => !readsLabel(driver, key)),
    ...Object.entries(wanted).filter(([key]) => readsLabel(driver, key)),
  ]);
  const keys = ignored.map((key) => `magnumLabels.${key}`);
  const message =
    `The change of ${keys.join(", ")} has no effect and replaces no node, ` +
    "because this Magnum driver takes that from the cluster's labels.";
  return {
    warnings: [{ reason: "UnsupportedByDriver", message }],
    equivalentHash: rehashed({ ...template, magnumLabels }).hash,
    keys,
  };
}

export function nodeMetadataWarnings(driver: MagnumDriverName, { range, nodeLabels, taints }: Template): Problem[] {
  if (!isClusterApi(driver) || !range || Object.keys(nodeLabels).length + taints.length === 0) return [];
  const message =
    "This Magnum driver cannot give nodes labels or taints, so a node that the autoscaler adds lacks the pool's until " +
    "the next run. A Nova pool can set them when its nodes register.";
  return [{ reason: "UnsupportedByDriver", message }];
}
