/** Requests about the ConfigMaps in which we keep state. */
import type { KubeClient } from "../http/client.ts";
import { ignoring, isNotFound, isConflictOrNotFound } from "../http/errors.ts";
import { pathOf } from "../http/paths.ts";
import { STATE_NAMESPACE } from "../../../lib/state-namespace.ts";
import type { RawConfigMap } from "../api-types.ts";
import type { Deletable, Patchable } from "../objects.ts";

export const CONFIG_MAPS_PATH = pathOf("configmaps", { namespace: STATE_NAMESPACE });

export const MANAGED_BY_LABELS = { "app.kubernetes.io/managed-by": "node-rollout" } as const;

export const configMapPath = (name: string): string => pathOf("configmaps", { namespace: STATE_NAMESPACE, name });

export interface StateConfigMap extends Patchable<RawConfigMap>, Deletable {
  create(body: { metadata: object; data: Record<string, string> }): Promise<RawConfigMap>;
}

export function stateConfigMap(api: KubeClient, name: string): StateConfigMap {
  const namespace = STATE_NAMESPACE;
  return {
    description: `ConfigMap ${namespace}/${name}`,
    read: () => api.find(({ core }) => core.readNamespacedConfigMap({ namespace, name })),
    create: (body) => api.call(({ core }) => core.createNamespacedConfigMap({ namespace, body })),
    patch: (body) => api.call(({ core }) => core.patchNamespacedConfigMap({ namespace, name, body })),
    delete: (body) => api.call(({ core }) => core.deleteNamespacedConfigMap({ namespace, name, body })),
  };
}

/** Removes a key, and deletes the ConfigMap if that was its last key. */
export async function removeConfigMapKey(api: KubeClient, name: string, key: string): Promise<void> {
  const configMap = stateConfigMap(api, name);
  const left = await configMap.patch({ data: { [key]: null } }).catch(ignoring(isNotFound));
  if (!left || Object.keys(left.data ?? {}).length > 0) return;
  // The precondition keeps the ConfigMap if somebody has added a key in the meantime.
  const body = { preconditions: { resourceVersion: left.metadata.resourceVersion } };
  await configMap.delete(body).catch(ignoring(isConflictOrNotFound));
}
