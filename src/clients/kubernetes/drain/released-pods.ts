/**
 * Releasing a pod makes its ReplicaSet start a successor while the pod still serves. Without its `pod-template-hash`
 * label the pod no longer counts as a replica, but it keeps the labels that its Services and its budget select. The
 * Deployment is not changed, so a GitOps agent or an autoscaler finds nothing to undo.
 */
import { z } from "zod";
import type { Pod, Workload } from "../../../engine/model/cluster.ts";
import { parseStored } from "../../../lib/versioned-json.ts";
import { patchWithRetry, type MergePatch } from "../patch.ts";
import type { KubeClient } from "../http/client.ts";
import type { RawPod } from "../api-types.ts";
import { deploymentObject, podObject } from "../objects.ts";

export const POD_TEMPLATE_HASH_LABEL = "pod-template-hash";
/** A stored format: later releases must read it. */
const RELEASED_ANNOTATION = "node-rollout/released";

const record = z.object({ version: z.number(), pool: z.string(), deployment: z.string(), hash: z.string() });

type ReleaseRecord = z.output<typeof record>;

const parseReleaseAnnotation = ({ metadata }: RawPod): ReleaseRecord | undefined =>
  parseStored(record, metadata.annotations?.[RELEASED_ANNOTATION]);

/** A pod whose label somebody has put back is a replica again, whatever its annotation says. */
export const releaseRecordOf = (pod: RawPod): ReleaseRecord | undefined =>
  pod.metadata.labels?.[POD_TEMPLATE_HASH_LABEL] === undefined ? parseReleaseAnnotation(pod) : undefined;

async function updatePod(
  api: KubeClient,
  pod: Pod,
  change: (current: RawPod) => MergePatch | undefined,
): Promise<RawPod | undefined> {
  const object = podObject(api, pod);
  const isLive = ({ metadata }: RawPod): boolean => metadata.uid === pod.uid && !metadata.deletionTimestamp;
  return patchWithRetry(object, await object.read(), (current) => (isLive(current) ? change(current) : undefined));
}

export async function releasePod(api: KubeClient, pod: Pod, workload: Workload, pool: string): Promise<void> {
  const deployment = await deploymentObject(api, workload).read();
  if (!deployment) return;
  const { name, uid } = deployment.metadata;
  await updatePod(api, pod, ({ metadata: { labels = {}, ownerReferences = [] } }) => {
    const hash = labels[POD_TEMPLATE_HASH_LABEL];
    if (hash === undefined) return undefined;
    const release: ReleaseRecord = { version: 1, pool, deployment: name, hash };
    // This owner reference deletes the pod together with its Deployment, and keeps GitOps agents from pruning it.
    const owner = { apiVersion: "apps/v1", kind: "Deployment", name, uid };
    return {
      metadata: {
        labels: { [POD_TEMPLATE_HASH_LABEL]: null },
        annotations: { [RELEASED_ANNOTATION]: JSON.stringify(release) },
        ownerReferences: [...ownerReferences.filter((other) => !other.controller && other.uid !== uid), owner],
      },
    };
  });
}

/** The ReplicaSet adopts the pod again, and then deletes whichever pod has been Ready for the shorter time. */
export async function returnPod(api: KubeClient, pod: Pod): Promise<void> {
  await updatePod(api, pod, (current) => {
    const release = parseReleaseAnnotation(current);
    if (!release) return undefined;
    const { ownerReferences = [] } = current.metadata;
    return {
      metadata: {
        labels: { [POD_TEMPLATE_HASH_LABEL]: release.hash },
        annotations: { [RELEASED_ANNOTATION]: null },
        ownerReferences: ownerReferences.filter(
          ({ kind, name }) => kind !== "Deployment" || name !== release.deployment,
        ),
      },
    };
  });
}
