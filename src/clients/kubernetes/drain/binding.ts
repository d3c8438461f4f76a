import type { Pod } from "../../../engine/model/cluster.ts";
import type { KubeClient } from "../http/client.ts";
import { ignoring, isConflictOrNotFound } from "../http/errors.ts";

/**
 * Assigns a Pending pod to a node, as a scheduler does. The API server answers 409 if the pod has a node already, is
 * being deleted or has another UID:
 * https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/registry/core/pod/storage/storage.go
 */
export async function bindPod(api: KubeClient, { namespace, name, uid }: Pod, nodeName: string): Promise<void> {
  const body = { metadata: { namespace, name, uid }, target: { kind: "Node", name: nodeName } };
  await api
    .callOnce(({ core }) => core.createNamespacedPodBinding({ namespace, name, body }))
    .catch(ignoring(isConflictOrNotFound));
}
