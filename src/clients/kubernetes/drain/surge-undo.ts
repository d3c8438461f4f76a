/** Restores the replica count and the autoscaler bounds that a surge annotation records. Any prefix can be repeated. */
import type { Workload } from "../../../engine/model/cluster.ts";
import { clearCopies } from "../replica-set-annotations.ts";
import { disowning, edit } from "../patch.ts";
import type { Api } from "../http/client.ts";
import { pathOf } from "../http/paths.ts";
import { trimDeployment } from "../transform/workloads.ts";
import type { RawAutoscaler, RawDeployment } from "../api-types.ts";
import { type HeldAutoscaler, recordOf, SURGE_ANNOTATION, SURGE_VERSION, type SurgeRecord } from "./surge-record.ts";

/** A field that reads anything else has been set by its owner since. */
const SURGED_REPLICAS = 2;

const recording = (record: SurgeRecord | null): { annotations: object } => ({
  annotations: { [SURGE_ANNOTATION]: record && JSON.stringify(record) },
});

/** A record with no `replicas` is what a half-finished undo left. */
function surgeOf(deployment: RawDeployment | undefined): SurgeRecord | undefined {
  const record = deployment && recordOf(deployment);
  return record?.replicas === undefined ? undefined : record;
}

async function restoreBounds(api: Api, namespace: string, held: HeldAutoscaler): Promise<void> {
  const path = pathOf("horizontalpodautoscalers", { namespace, name: held.name });
  const restored = await edit(api, path, await api.get<RawAutoscaler>(path), ({ metadata, spec }) => {
    const raised = (["minReplicas", "maxReplicas"] as const).filter(
      (bound) => metadata.uid === held.uid && held[bound] !== undefined && spec[bound] === SURGED_REPLICAS,
    );
    return raised.length > 0 ? { spec: Object.fromEntries(raised.map((bound) => [bound, held[bound]])) } : undefined;
  });
  await edit(api, path, restored, (current) => {
    const metadata = disowning(current);
    return metadata && { metadata };
  });
}

export async function restoreReplicas(api: Api, workload: Workload): Promise<Workload | undefined> {
  const path = pathOf("deployments", workload);
  const found = await api.get<RawDeployment>(path);
  for (const held of surgeOf(found)?.autoscalers ?? []) await restoreBounds(api, workload.namespace, held);
  const restored = await edit(api, path, found, (current) => {
    const record = surgeOf(current);
    if (!record) return undefined;
    const metadata = recording({ version: SURGE_VERSION, pool: record.pool, autoscalers: [] });
    return { metadata, ...(current.spec?.replicas === SURGED_REPLICAS && { spec: { replicas: record.replicas } }) };
  });
  // A write of its own, since the one that restores a field also makes us its owner.
  const cleared = await edit(api, path, restored, (current) =>
    recordOf(current) ? { metadata: { ...recording(null), ...disowning(current) } } : undefined,
  );
  const settled = await clearCopies(api, cleared, SURGE_ANNOTATION);
  return settled && trimDeployment(settled);
}
