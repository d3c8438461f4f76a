import { type Api, ignoring } from "./api.ts";
import type { Manifest, Node, Resource } from "./kinds.ts";
import { Tasks } from "./tasks.ts";

export const LOCAL_CLASS = "local";
/** Each node bears this label with its own name, and each volume requires it. */
export const LOCAL_NODE_KEY = "topology.topolvm.io/node";
const DRIVER = "topolvm.io";
const SELECTED_NODE = "volume.kubernetes.io/selected-node";

export interface LocalProvisionerOptions {
  /** Makes each volume a directory on its node, which a real kubelet can mount with no CSI driver. */
  readonly hostPath?: boolean;
}

function volumeFor(
  { metadata, spec }: Resource<"PersistentVolumeClaim">,
  node: string,
  { hostPath }: LocalProvisionerOptions,
): Manifest {
  const { name, namespace, uid } = metadata;
  const onNode = { matchExpressions: [{ key: LOCAL_NODE_KEY, operator: "In", values: [node] }] };
  return {
    kind: "PersistentVolume",
    metadata: { name: `pvc-${uid}`, annotations: { "pv.kubernetes.io/provisioned-by": DRIVER } },
    spec: {
      accessModes: spec?.accessModes,
      capacity: spec?.resources?.requests,
      storageClassName: LOCAL_CLASS,
      persistentVolumeReclaimPolicy: "Delete",
      ...(hostPath
        ? { hostPath: { path: `/var/lib/volumes/${uid}`, type: "DirectoryOrCreate" } }
        : { csi: { driver: DRIVER, volumeHandle: uid } }),
      claimRef: { name, namespace, uid },
      nodeAffinity: { required: { nodeSelectorTerms: [onNode] } },
    },
  };
}

/**
 * Plays a CSI driver for the nodes' own disks, such as TopoLVM. It labels each node, makes a claim's volume on the
 * node that the scheduler chose, and deletes a volume once its claim is gone. Returns the function that stops it.
 */
export async function startLocalProvisioner(
  api: Api,
  options: LocalProvisionerOptions = {},
): Promise<() => Promise<void>> {
  await api.apply({ kind: "CSIDriver", metadata: { name: DRIVER }, spec: { attachRequired: false } });
  const storageClass = { provisioner: DRIVER, volumeBindingMode: "WaitForFirstConsumer" };
  await api.apply({ kind: "StorageClass", metadata: { name: LOCAL_CLASS }, ...storageClass });
  const tasks = new Tasks();

  function label({ metadata }: Node, gone: boolean): void {
    if (gone || metadata.labels?.[LOCAL_NODE_KEY] !== undefined) return;
    const labels = { [LOCAL_NODE_KEY]: metadata.name };
    tasks.schedule(metadata.uid, 0, () => api.patch("Node", metadata, { metadata: { labels } }));
  }
  function provision(claim: Resource<"PersistentVolumeClaim">, gone: boolean): void {
    const { metadata, spec } = claim;
    const node = metadata.annotations?.[SELECTED_NODE];
    if (gone || node === undefined || spec?.storageClassName !== LOCAL_CLASS || spec.volumeName) return;
    tasks.schedule(metadata.uid, 0, () => api.create(volumeFor(claim, node, options)).catch(ignoring(409)));
  }
  function reclaim({ metadata, spec, status }: Resource<"PersistentVolume">, gone: boolean): void {
    if (gone || spec?.storageClassName !== LOCAL_CLASS || status?.phase !== "Released") return;
    tasks.schedule(metadata.uid, 0, () => api.delete("PersistentVolume", metadata));
  }

  const nodes = await api.watch("Node");
  const unsubscribes = [
    nodes.subscribe(label),
    (await api.watch("PersistentVolumeClaim")).subscribe(provision),
    (await api.watch("PersistentVolume")).subscribe(reclaim),
  ];
  for (const node of nodes.list()) label(node, false);
  return async () => {
    for (const unsubscribe of unsubscribes) unsubscribe();
    await tasks.clear();
    await api.delete("CSIDriver", { name: DRIVER });
  };
}
