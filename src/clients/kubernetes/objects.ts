/** Typed requests about one named object, for code that reads an object and then patches or deletes it. */
import type { V1DeleteOptions } from "@kubernetes/client-node";
import type { RawAutoscaler, RawClaim, RawDaemonSet, RawDeployment, RawNode, RawPod } from "./api-types.ts";
import type { KubeClient } from "./http/client.ts";
import { ignoring, isConflictOrNotFound } from "./http/errors.ts";

export interface ObjectRef {
  readonly namespace: string;
  readonly name: string;
}

export interface Patchable<Raw> {
  /** Messages name the object by this text, such as "Pod shop/web-0". */
  readonly description: string;
  /** Returns undefined if there is no such object. */
  read(): Promise<Raw | undefined>;
  /** Applies a JSON merge patch. */
  patch(body: object): Promise<Raw>;
}

export interface Deletable {
  delete(options: V1DeleteOptions): Promise<unknown>;
}

export const nodeObject = (api: KubeClient, name: string): Patchable<RawNode> & Deletable => ({
  description: `Node ${name}`,
  read: () => api.find(({ core }) => core.readNode({ name })),
  patch: (body) => api.call(({ core }) => core.patchNode({ name, body })),
  delete: (body) => api.call(({ core }) => core.deleteNode({ name, body })),
});

export const podObject = (api: KubeClient, { namespace, name }: ObjectRef): Patchable<RawPod> & Deletable => ({
  description: `Pod ${namespace}/${name}`,
  read: () => api.find(({ core }) => core.readNamespacedPod({ namespace, name })),
  patch: (body) => api.call(({ core }) => core.patchNamespacedPod({ namespace, name, body })),
  delete: (body) => api.call(({ core }) => core.deleteNamespacedPod({ namespace, name, body })),
});

export const claimObject = (
  api: KubeClient,
  { namespace, name }: ObjectRef,
): Pick<Patchable<RawClaim>, "read"> & Deletable => ({
  read: () => api.find(({ core }) => core.readNamespacedPersistentVolumeClaim({ namespace, name })),
  delete: (body) => api.call(({ core }) => core.deleteNamespacedPersistentVolumeClaim({ namespace, name, body })),
});

export const deploymentObject = (api: KubeClient, { namespace, name }: ObjectRef): Patchable<RawDeployment> => ({
  description: `Deployment ${namespace}/${name}`,
  read: () => api.find(({ apps }) => apps.readNamespacedDeployment({ namespace, name })),
  patch: (body) => api.call(({ apps }) => apps.patchNamespacedDeployment({ namespace, name, body })),
});

export const daemonSetObject = (api: KubeClient, { namespace, name }: ObjectRef): Patchable<RawDaemonSet> => ({
  description: `DaemonSet ${namespace}/${name}`,
  read: () => api.find(({ apps }) => apps.readNamespacedDaemonSet({ namespace, name })),
  patch: (body) => api.call(({ apps }) => apps.patchNamespacedDaemonSet({ namespace, name, body })),
});

export const hpaObject = (api: KubeClient, { namespace, name }: ObjectRef): Patchable<RawAutoscaler> => ({
  description: `HorizontalPodAutoscaler ${namespace}/${name}`,
  read: () => api.find(({ autoscaling }) => autoscaling.readNamespacedHorizontalPodAutoscaler({ namespace, name })),
  patch: (body) =>
    api.call(({ autoscaling }) => autoscaling.patchNamespacedHorizontalPodAutoscaler({ namespace, name, body })),
});

/** Does nothing if the object is gone, or if another object has taken its name. */
export async function deleteByUid(object: Deletable, uid: string): Promise<void> {
  await object.delete({ preconditions: { uid } }).catch(ignoring(isConflictOrNotFound));
}
