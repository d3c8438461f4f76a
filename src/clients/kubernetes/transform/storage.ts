import type { VolumeAttachment, CsiNode, Volume } from "../../../engine/model/cluster.ts";
import type { RawAttachment, RawCsiNode, RawVolume } from "../api-types.ts";
import { isDataHostPath } from "./host-paths.ts";
import { timeOf } from "./node.ts";
import { transformNodeTerms } from "./selectors.ts";

const UNBOUND = new Set<string | undefined>(["Available", "Released", "Failed"]);

const isOnHost = ({ local, hostPath }: NonNullable<RawVolume["spec"]>): boolean =>
  local !== undefined || (hostPath !== undefined && isDataHostPath(hostPath, true));

export function transformVolume({ metadata, spec = {}, status = {} }: RawVolume): Volume {
  const { cinder, accessModes = [] } = spec;
  // A volume that has lost its claim still names it, and a new claim may have taken that name.
  const claimRef = UNBOUND.has(status.phase) ? undefined : spec.claimRef;
  // Kubernetes migrates a volume of the former in-tree Cinder plugin to the CSI driver.
  const csi = spec.csi ?? (cinder && { driver: "cinder.csi.openstack.org", volumeHandle: cinder.volumeID });
  return {
    name: metadata.name,
    claim: claimRef?.name && `${claimRef.namespace ?? ""}/${claimRef.name}`,
    claimUid: claimRef?.uid,
    createdAt: timeOf(metadata.creationTimestamp),
    nodeAffinity: transformNodeTerms(spec.nodeAffinity?.required),
    onHost: isOnHost(spec),
    driver: csi?.driver,
    attachedAs: csi && `kubernetes.io/csi/${csi.driver}^${csi.volumeHandle}`,
    shared: accessModes.includes("ReadWriteMany") || accessModes.includes("ReadOnlyMany"),
  };
}

export const transformAttachment = ({ metadata, spec }: RawAttachment): VolumeAttachment => ({
  name: metadata.name,
  nodeName: spec.nodeName,
  driver: spec.attacher,
  volumeName: spec.source.persistentVolumeName,
});

export function transformCsiNode({ metadata, spec }: RawCsiNode): CsiNode {
  // The list is null, not absent, on a node with no drivers.
  const drivers = (spec.drivers as typeof spec.drivers | null) ?? [];
  return {
    nodeName: metadata.name,
    drivers: drivers.map(({ name }) => name),
    attachLimits: Object.fromEntries(
      drivers.flatMap(({ name, allocatable }) => (allocatable?.count === undefined ? [] : [[name, allocatable.count]])),
    ),
  };
}
