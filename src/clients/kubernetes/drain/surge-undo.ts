/**
 * Restores the replica count and the autoscaler bounds that a surge annotation records. It is safe to run again after
 * an interruption.
 */
import type { Workload } from "../../../engine/model/cluster.ts";
import { clearReplicaSetAnnotation } from "../replica-set-annotations.ts";
import { withoutOurManagedFields, patchWithRetry } from "../patch.ts";
import type { KubeClient } from "../http/client.ts";
import { transformDeployment } from "../transform/workloads.ts";
import type { RawDeployment } from "../api-types.ts";
import {
  type SavedHpaBounds,
  surgeRecordOf,
  SURGE_ANNOTATION,
  SURGE_VERSION,
  type SurgeRecord,
} from "./surge-record.ts";
import { deploymentObject, hpaObject } from "../objects.ts";

/** A surge set its fields to this value, so any other value was set by the user since and is left alone. */
const SURGED_REPLICAS = 2;

const surgeAnnotationPatch = (record: SurgeRecord | null): { annotations: object } => ({
  annotations: { [SURGE_ANNOTATION]: record && JSON.stringify(record) },
});

/** Ignores a record without `replicas`, which an interrupted undo leaves after it has restored the count. */
function surgeOf(deployment: RawDeployment | undefined): SurgeRecord | undefined {
  const record = deployment && surgeRecordOf(deployment);
  return record?.replicas === undefined ? undefined : record;
}

async function restoreBounds(api: KubeClient, namespace: string, saved: SavedHpaBounds): Promise<void> {
  const object = hpaObject(api, { namespace, name: saved.name });
  const restored = await patchWithRetry(object, await object.read(), ({ metadata, spec }) => {
    const raised = (["minReplicas", "maxReplicas"] as const).filter(
      (bound) => metadata.uid === saved.uid && saved[bound] !== undefined && spec[bound] === SURGED_REPLICAS,
    );
    return raised.length > 0 ? { spec: Object.fromEntries(raised.map((bound) => [bound, saved[bound]])) } : undefined;
  });
  await patchWithRetry(object, restored, (current) => {
    const metadata = withoutOurManagedFields(current);
    return metadata && { metadata };
  });
}

export async function restoreReplicas(api: KubeClient, workload: Workload): Promise<Workload | undefined> {
  const object = deploymentObject(api, workload);
  const found = await object.read();
  for (const saved of surgeOf(found)?.autoscalers ?? []) await restoreBounds(api, workload.namespace, saved);
  const restored = await patchWithRetry(object, found, (current) => {
    const record = surgeOf(current);
    if (!record) return undefined;
    const metadata = surgeAnnotationPatch({ version: SURGE_VERSION, pool: record.pool, autoscalers: [] });
    return { metadata, ...(current.spec?.replicas === SURGED_REPLICAS && { spec: { replicas: record.replicas } }) };
  });
  // This is a separate write, because the write that restores a field also makes us the field's manager.
  const cleared = await patchWithRetry(object, restored, (current) =>
    surgeRecordOf(current)
      ? { metadata: { ...surgeAnnotationPatch(null), ...withoutOurManagedFields(current) } }
      : undefined,
  );
  const latest = await clearReplicaSetAnnotation(api, cleared, SURGE_ANNOTATION);
  return latest && transformDeployment(latest);
}
