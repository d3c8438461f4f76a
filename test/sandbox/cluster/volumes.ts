import { randomUUID } from "node:crypto";
import type { Api } from "./api.ts";
import { claimsOf, type Manifest, type Pod } from "./kinds.ts";
import type { Tasks } from "./tasks.ts";
import type { ClusterTiming } from "./timing.ts";

export const CSI_DRIVER = "cinder.csi.openstack.org";
export const CSI_ZONE_KEY = "topology.cinder.csi.openstack.org/zone";
const FINALIZER = "external-attacher/cinder-csi-openstack-org";

export interface VolumeOptions {
  readonly namespace?: string;
  /** Without a zone, the volume attaches anywhere. */
  readonly zone?: string;
  readonly volumeMode?: "Filesystem" | "Block";
}

/** A Cinder volume and a claim of this name, bound to each other. */
export function volume(claim: string, { namespace = "default", zone, volumeMode }: VolumeOptions = {}): Manifest[] {
  const volumeHandle = randomUUID();
  const volumeName = `pv-${volumeHandle}`;
  const shared = { accessModes: ["ReadWriteOnce"], storageClassName: "", volumeMode };
  const inZone = { matchExpressions: [{ key: CSI_ZONE_KEY, operator: "In", values: [zone] }] };
  return [
    {
      kind: "PersistentVolume",
      metadata: { name: volumeName },
      spec: {
        ...shared,
        capacity: { storage: "1Gi" },
        csi: { driver: CSI_DRIVER, volumeHandle },
        claimRef: { namespace, name: claim },
        ...(zone !== undefined && { nodeAffinity: { required: { nodeSelectorTerms: [inZone] } } }),
      },
    },
    {
      kind: "PersistentVolumeClaim",
      metadata: { name: claim, namespace },
      spec: { ...shared, volumeName, resources: { requests: { storage: "1Gi" } } },
    },
  ];
}

/** The pod's Cinder volumes, which alone need attaching, named as a Node's status names them. */
export async function volumeNamesOf(api: Api, pod: Pod): Promise<string[]> {
  const names = claimsOf(pod).map(async (ref) => {
    const name = (await api.get("PersistentVolumeClaim", ref))?.spec?.volumeName;
    const csi = name ? (await api.get("PersistentVolume", { name }))?.spec?.csi : undefined;
    return csi?.driver === CSI_DRIVER ? [`kubernetes.io/csi/${csi.driver}^${csi.volumeHandle}`] : [];
  });
  return (await Promise.all(names)).flat();
}

/** Plays the CSI attacher: it carries out the VolumeAttachments of the real attach/detach controller. */
export async function startAttacher(api: Api, tasks: Tasks, timing: ClusterTiming): Promise<void> {
  await api.apply({ kind: "CSIDriver", metadata: { name: CSI_DRIVER }, spec: { attachRequired: true } });
  const begun = new Map<string, "attach" | "detach">();
  (await api.watch("VolumeAttachment")).subscribe((attachment, gone) => {
    const { metadata } = attachment;
    const { uid } = metadata;
    if (gone) {
      begun.delete(uid);
      tasks.cancel(uid);
      return;
    }
    const step = metadata.deletionTimestamp ? "detach" : "attach";
    if (begun.get(uid) === step) return;
    begun.set(uid, step);
    const setFinalizers = (finalizers: string[]): Promise<unknown> =>
      api.patch("VolumeAttachment", metadata, { metadata: { uid, finalizers } });
    if (step === "detach") {
      tasks.schedule(uid, timing.detachMs, () => setFinalizers([]));
      return;
    }
    tasks.schedule(uid, timing.attachMs, async () => {
      const current = await api.get("VolumeAttachment", metadata);
      if (!current || current.metadata.deletionTimestamp) return;
      const { resourceVersion } = current.metadata;
      await api.patch("VolumeAttachment", metadata, { metadata: { resourceVersion, finalizers: [FINALIZER] } });
      await api.patchStatus("VolumeAttachment", attachment, { attached: true });
    });
  });
}
