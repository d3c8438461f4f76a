import {
  type ClusterRecord,
  type GroupRecord,
  isDeleting,
  isInProgress,
  MICROVERSIONS,
} from "../../clients/openstack/magnum/records.ts";
import { RolloutError, transientError } from "../../lib/errors.ts";
import { capabilitiesOf, type MagnumBackend } from "./backend.ts";
import { reasonOf } from "./group-mapping.ts";
import { clusterUnavailableReason } from "./upgrade-detection.ts";

export interface WriteTarget {
  readonly cluster: ClusterRecord;
  readonly backend: MagnumBackend;
  readonly record: GroupRecord;
}

/** Throws wherever Magnum would accept a resize and then drop it, ignore it or fail the group over it. */
export function requireResizable({ cluster, backend, record }: WriteTarget, count: number): void {
  const cannot = `Node group ${record.name} cannot be resized to ${count}`;
  const lifecycle = clusterUnavailableReason(cluster);
  if (lifecycle)
    throw new RolloutError(isInProgress(cluster) ? "CloudOperationPending" : "CloudError", `${cannot}: ${lifecycle}.`, {
      transient: isInProgress(cluster),
    });
  if (isDeleting(record)) throw transientError("CloudOperationPending", `${cannot}: it is being deleted.`);
  const can = capabilitiesOf(backend, record);
  if (!can.resize || (count === 0 && !can.reachZero)) {
    const tooOld = `that needs Magnum API version 1.${MICROVERSIONS.zero}.`;
    const autoscaled =
      "auto_scaling_enabled, in the cluster's labels or Magnum's defaults, leaves its size to the autoscaler.";
    const reason = backend.autoscaled ? autoscaled : can.resize ? tooOld : reasonOf(record);
    throw new RolloutError("UnsupportedByDriver", `${cannot}: ${reason ?? "it is the control plane."}`);
  }
  if (backend.driver === "heat" && !record.stack_id)
    throw transientError("CloudOperationPending", `${cannot}: Heat has not made its stack yet.`);
}
