/** Requests about the ConfigMaps in which we keep state. */
import type { KubeClient } from "../http/client.ts";
import { ignoring, isConflict, isNotFound, isConflictOrNotFound } from "../http/errors.ts";
import { pathOf } from "../http/paths.ts";
import { RolloutError } from "../../../lib/errors.ts";
import { STATE_NAMESPACE } from "../../../lib/state-namespace.ts";
import type { RawConfigMap } from "../api-types.ts";
import type { Deletable, Patchable } from "../objects.ts";

const MAX_TRIES = 5;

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

/** Sets a key, and creates the ConfigMap if there is none. */
export async function setConfigMapKey(api: KubeClient, name: string, key: string, text: string): Promise<void> {
  const body = { metadata: { name, labels: MANAGED_BY_LABELS }, data: { [key]: text } };
  const configMap = stateConfigMap(api, name);
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    if (await configMap.patch(body).catch(ignoring(isNotFound))) return;
    if (await configMap.create(body).catch(ignoring(isConflict))) return;
  }
  throw new RolloutError("ConcurrentChange", `${configMap.description} keeps coming and going. Try again.`);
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
