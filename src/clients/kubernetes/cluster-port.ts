import type { Node, Pod, NodePatch } from "../../engine/model/cluster.ts";
import type { ClusterPort } from "../../engine/ports.ts";
import { bindPod } from "./drain/binding.ts";
import { replaceClaims } from "./drain/replace-claims.ts";
import { kubeconfigError } from "./kubeconfig/load.ts";
import { readEvents } from "./events/read.ts";
import { evict, webhookDeniesEviction } from "./drain/eviction.ts";
import type { KubeClient } from "./http/client.ts";
import { hasCode, ignoring, isConflict, isNotFound } from "./http/errors.ts";
import { pathOf } from "./http/paths.ts";
import { readNodes } from "./read-nodes.ts";
import { POD_TEMPLATE_HASH_LABEL, releaseRecordOf, releasePod, returnPod } from "./drain/released-pods.ts";
import { restoreReplicas } from "./drain/surge-undo.ts";
import { transformNode } from "./transform/node.ts";
import { transformPod } from "./transform/pod.ts";
import { transformVolume } from "./transform/storage.ts";
import { transformDaemonSet } from "./transform/workloads.ts";
import { watchCluster } from "./watch/cluster.ts";
import type { RawPod } from "./api-types.ts";
import { deleteByUid, nodeObject, podObject } from "./objects.ts";

export const createClusterPort = (api: KubeClient): ClusterPort => ({
  version: () => readVersion(api),
  listNodes: async () => (await api.list(pathOf("nodes"), transformNode)).items,
  listVolumes: async () => (await api.list(pathOf("persistentvolumes"), transformVolume)).items,
  listDaemonSets: async () => (await api.list(pathOf("daemonsets"), transformDaemonSet)).items,
  watch: (onChange, onHealth) => watchCluster(api, onChange, onHealth),
  readNodes: (names) => readNodes(api, names),
  readPod: (pod) => readPod(api, pod),
  patchNode: (node, patch) => patchNode(api, node, patch),
  deleteNode: (node) => deleteByUid(nodeObject(api, node.name), node.uid),
  evict: (pod) => evict(api, pod),
  webhookDeniesEviction: (pod) => webhookDeniesEviction(api, pod),
  deletePod: (pod) => deleteByUid(podObject(api, pod), pod.uid),
  bindPod: (pod, nodeName) => bindPod(api, pod, nodeName),
  releasePod: (pod, workload, pool) => releasePod(api, pod, workload, pool),
  listReleasedPods: () => listReleasedPods(api),
  returnPod: (pod) => returnPod(api, pod),
  restoreReplicas: (workload) => restoreReplicas(api, workload),
  replaceClaims: (pod, volumes) => replaceClaims(api, pod, volumes),
  events: (about) => readEvents(api, about),
});

async function readVersion(api: KubeClient): Promise<string> {
  const reply = await api
    .send<{ gitVersion?: unknown }>({ method: "GET", path: "/version" })
    .catch(ignoring((error) => hasCode(error, 404)));
  if (typeof reply?.gitVersion === "string") return reply.gitVersion;
  throw kubeconfigError(
    "its server reports no Kubernetes version. Give the URL of a Kubernetes API server.",
    "KubernetesUnreachable",
  );
}

async function readPod(api: KubeClient, pod: Pod): Promise<Pod | undefined> {
  const raw = await podObject(api, pod).read();
  return raw?.metadata.uid === pod.uid ? transformPod(raw) : undefined;
}

async function listReleasedPods(api: KubeClient): Promise<Pod[]> {
  const ifReleased = (raw: RawPod): Pod | undefined => releaseRecordOf(raw) && transformPod(raw);
  return (await api.list(pathOf("pods"), ifReleased, { labelSelector: `!${POD_TEMPLATE_HASH_LABEL}` })).items;
}

async function patchNode(api: KubeClient, node: Node, patch: NodePatch): Promise<Node | undefined> {
  const { labels, annotations, taints, cordoned } = patch;
  const object = nodeObject(api, node.name);
  const body = {
    metadata: { resourceVersion: node.resourceVersion, labels, annotations },
    spec: { taints, unschedulable: cordoned },
  };
  const now = await object.patch(body).catch((error: unknown) => {
    if (isConflict(error)) return object.read();
    if (isNotFound(error)) return undefined;
    throw error;
  });
  return now && transformNode(now);
}
