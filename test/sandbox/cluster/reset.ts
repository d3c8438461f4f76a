import { until } from "../until.ts";
import { type Api, ignoring } from "./api.ts";
import { type Kind, pathOf, type Stored } from "./kinds.ts";

/** Marks an object that outlives a reset. */
export const BUILT_IN = { "sandbox/built-in": "true" };

/** Webhooks go first as they could refuse the rest, and owners before what they would recreate. */
const WAVES: readonly (readonly Kind[])[] = [
  ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"],
  [
    "CronJob",
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "HorizontalPodAutoscaler",
    "PodDisruptionBudget",
    "ServiceAccount",
  ],
  ["ReplicaSet", "Job", "ControllerRevision", "Service", "ConfigMap", "Secret", "Lease", "ResourceQuota"],
  ["Pod", "ClusterRoleBinding", "ClusterRole", "RoleBinding", "Role", "PriorityClass", "CustomResourceDefinition"],
  ["Node", "CSINode", "VolumeAttachment", "PersistentVolumeClaim", "PersistentVolume", "StorageClass"],
];

function belongsToCluster(kind: Kind, { metadata: { name, namespace } }: Stored): boolean {
  if (kind === "ConfigMap" || kind === "Lease") {
    return namespace === "kube-system" && !/^(node-rollout|kube(adm|let)-config$)/.test(name);
  }
  if (kind === "ServiceAccount") return name === "default";
  if (kind === "PriorityClass") return name.startsWith("system-");
  return kind === "Service" && namespace === "default" && name === "kubernetes";
}

/** Returns how many objects it found. */
async function sweep(api: Api, kind: Kind): Promise<number> {
  const listed = await api.list(kind, { labelSelector: "!kubernetes.io/bootstrapping,!sandbox/built-in" });
  const doomed = listed.filter((object) => !belongsToCluster(kind, object));
  await Promise.all(
    doomed.map(async ({ metadata }) => {
      await api.delete(kind, metadata, { gracePeriodSeconds: 0, propagationPolicy: "Background" });
      // A definition's finalizer is what deletes its custom objects.
      if (!metadata.finalizers?.length || kind === "CustomResourceDefinition") return;
      await api.patch(kind, metadata, { metadata: { finalizers: null } }).catch(ignoring(404));
    }),
  );
  return doomed.length;
}

/** Deletes what tests and the product have made. Namespaces stay, since deleting one takes five seconds. */
export async function emptyCluster(api: Api): Promise<void> {
  // A controller may still create pods for an owner that has just gone, so passes repeat until one finds nothing.
  const pass = async (): Promise<boolean> => {
    let found = 0;
    for (const kinds of WAVES) {
      for (const count of await Promise.all(kinds.map((kind) => sweep(api, kind)))) found += count;
    }
    return found === 0;
  };
  await until("the cluster to be empty", pass, 300_000);
  for (const namespace of await api.list("Namespace", { fieldSelector: "status.phase=Terminating" })) {
    const finalized = { metadata: { name: namespace.metadata.name }, spec: { finalizers: [] } };
    await api.request("PUT", pathOf("Namespace", namespace.metadata, "finalize"), finalized).catch(ignoring(404, 409));
  }
}
