/**
 * The Deployment controller copies a Deployment's annotations to its ReplicaSet, and `kubectl rollout undo` copies them
 * back. Our annotations must therefore be removed from both.
 * https://github.com/kubernetes/kubernetes/blob/master/pkg/controller/deployment/util/deployment_util.go
 */
import type { KubeClient } from "./http/client.ts";
import { ignoring, isNotFound } from "./http/errors.ts";
import { pathOf } from "./http/paths.ts";
import type { RawDaemonSet, RawDeployment, RawObject } from "./api-types.ts";
import { deploymentObject } from "./objects.ts";

const CONTROLLER_WAITS_MS = [50, 200, 750, 2000];

export const isGenerationObserved = ({ metadata, status }: RawDeployment | RawDaemonSet): boolean =>
  (status?.observedGeneration ?? 0) >= (metadata.generation ?? 0);

export const labelSelectorOf = ({ spec }: RawDeployment | RawDaemonSet): string =>
  Object.entries(spec?.selector.matchLabels ?? {})
    .map(([key, value]) => `${key}=${value}`)
    .join(",");

/**
 * Removes an annotation from the ReplicaSets of a Deployment that no longer has it, and returns the latest Deployment.
 */
export async function clearReplicaSetAnnotation(
  api: KubeClient,
  known: RawDeployment | undefined,
  annotation: string,
): Promise<RawDeployment | undefined> {
  const deployment = await waitUntilObserved(api, known);
  if (!deployment) return undefined;
  const { namespace, uid } = deployment.metadata;
  const nameIfAnnotated = ({
    metadata: { name, annotations = {}, ownerReferences = [] },
  }: RawObject): string | undefined =>
    annotation in annotations && ownerReferences.some((owner) => owner.uid === uid) ? name : undefined;
  const labelSelector = labelSelectorOf(deployment);
  const { items } = await api.list(pathOf("replicasets", { namespace }), nameIfAnnotated, { labelSelector });
  const body = { metadata: { annotations: { [annotation]: null } } };
  for (const name of items) {
    await api.call(({ apps }) => apps.patchNamespacedReplicaSet({ namespace, name, body })).catch(ignoring(isNotFound));
  }
  return deployment;
}

/**
 * The controller may copy the annotation again until it has observed the removal. The wait is short, because the
 * controller may be down.
 */
async function waitUntilObserved(
  api: KubeClient,
  known: RawDeployment | undefined,
): Promise<RawDeployment | undefined> {
  let current = known;
  for (const waitMs of CONTROLLER_WAITS_MS) {
    if (!current || isGenerationObserved(current)) break;
    await api.sleep(waitMs);
    current = await deploymentObject(api, current.metadata).read();
  }
  return current;
}
