import type { Node, Pod } from "../../engine/model/cluster.ts";
import type { ClusterPort, NodePatch } from "../../engine/ports.ts";
import { replaceClaims } from "./drain/replace-claims.ts";
import { kubeconfigFault } from "./kubeconfig/load.ts";
import { readEvents } from "./events/read.ts";
import { evict } from "./drain/eviction.ts";
import type { Api } from "./http/client.ts";
import { hasCode, ignoring, isConflict, isNotFound, isStale } from "./http/errors.ts";
import { pathOf } from "./http/paths.ts";
import { readNodes } from "./read-nodes.ts";
import { HASH_LABEL, releaseOf, releasePod, returnPod } from "./drain/released-pods.ts";
import { restoreReplicas } from "./drain/surge-undo.ts";
import { trimNode } from "./transform/node.ts";
import { trimPod } from "./transform/pod.ts";
import { trimVolume } from "./transform/storage.ts";
import { watchCluster } from "./watch/cluster.ts";
import type { RawNode, RawPod } from "./api-types.ts";

export const createClusterPort = (api: Api): ClusterPort => ({
  version: () => readVersion(api),
  listNodes: async () => (await api.list(pathOf("nodes"), trimNode)).items,
  listVolumes: async () => (await api.list(pathOf("persistentvolumes"), trimVolume)).items,
  watch: (onChange, onHealth) => watchCluster(api, onChange, onHealth),
  readNodes: (names) => readNodes(api, names),
  patchNode: (node, patch) => patchNode(api, node, patch),
  deleteNode: (node) => deleteByUid(api, pathOf("nodes", node), node.uid),
  evict: (pod) => evict(api, pod),
  deletePod: (pod) => deleteByUid(api, pathOf("pods", pod), pod.uid),
  releasePod: (pod, workload, pool) => releasePod(api, pod, workload, pool),
  listReleasedPods: () => listReleasedPods(api),
  returnPod: (pod) => returnPod(api, pod),
  restoreReplicas: (workload) => restoreReplicas(api, workload),
  replaceClaims: (pod, volumes) => replaceClaims(api, pod, volumes),
  events: (about) => readEvents(api, about),
});

async function readVersion(api: Api): Promise<string> {
  const reply = await api
    .send<{ gitVersion?: unknown }>({ method: "GET", path: "/version" })
    .catch(ignoring((error) => hasCode(error, 404)));
  if (typeof reply?.gitVersion === "string") return reply.gitVersion;
  throw kubeconfigFault("its server reports no Kubernetes version. Give the URL of a Kubernetes API server.");
}

async function listReleasedPods(api: Api): Promise<Pod[]> {
  const ifReleased = (raw: RawPod): Pod | undefined => releaseOf(raw) && trimPod(raw);
  return (await api.list(pathOf("pods"), ifReleased, { labelSelector: `!${HASH_LABEL}` })).items;
}

async function patchNode(api: Api, node: Node, patch: NodePatch): Promise<Node | undefined> {
  const { labels, annotations, taints, cordoned } = patch;
  const path = pathOf("nodes", node);
  const body = {
    metadata: { resourceVersion: node.resourceVersion, labels, annotations },
    spec: { taints, unschedulable: cordoned },
  };
  const now = await api.send<RawNode>({ method: "PATCH", path, body }).catch((error: unknown) => {
    if (isConflict(error)) return api.get<RawNode>(path);
    if (isNotFound(error)) return undefined;
    throw error;
  });
  return now && trimNode(now);
}

async function deleteByUid(api: Api, path: string, uid: string): Promise<void> {
  await api.send({ method: "DELETE", path, body: { preconditions: { uid } } }).catch(ignoring(isStale));
}
