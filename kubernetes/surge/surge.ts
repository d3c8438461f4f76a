/** A second replica for a Deployment. Every change is recorded before or with it, so any prefix can be undone. */
import type { Workload } from "../../rollout/model/cluster.ts";
import { clearCopies } from "../copies.ts";
import { disowning, edit } from "../edit.ts";
import type { Api } from "../http/api.ts";
import { pathOf } from "../http/paths.ts";
import { trimDeployment } from "../trim/workloads.ts";
import type { RawDeployment } from "../wire.ts";
import { autoscalersToHold, hold, letGo, SURGED_REPLICAS } from "./autoscalers.ts";
import { recordOf, SURGE_ANNOTATION, SURGE_VERSION, type SurgeRecord } from "./record.ts";

const SECOND_REPLICA = { spec: { replicas: SURGED_REPLICAS } };

const recording = (record: SurgeRecord | null): { annotations: object } => ({
  annotations: { [SURGE_ANNOTATION]: record && JSON.stringify(record) },
});

/** A record with no `replicas` is what a half-finished `unsurge` left. */
function surgeOf(deployment: RawDeployment | undefined): SurgeRecord | undefined {
  const record = deployment && recordOf(deployment);
  return record?.replicas === undefined ? undefined : record;
}

export async function surge(api: Api, workload: Workload, pool: string): Promise<Workload | undefined> {
  const path = pathOf("deployments", workload);
  const [found, autoscalers] = await Promise.all([api.get<RawDeployment>(path), autoscalersToHold(api, workload)]);
  const recorded = await edit(api, path, found, (current) => {
    if (surgeOf(current) || current.spec?.replicas !== 1) return undefined;
    const metadata = recording({ version: SURGE_VERSION, pool, replicas: 1, autoscalers });
    // An autoscaler must be held first, or it takes the replica away again.
    return { metadata, ...(autoscalers.length === 0 && SECOND_REPLICA) };
  });
  for (const held of surgeOf(recorded)?.autoscalers ?? []) await hold(api, workload.namespace, held);
  const scaled = await edit(api, path, recorded, (current) =>
    surgeOf(current) && current.spec?.replicas === 1 ? SECOND_REPLICA : undefined,
  );
  return scaled && trimDeployment(scaled);
}

export async function unsurge(api: Api, workload: Workload): Promise<Workload | undefined> {
  const path = pathOf("deployments", workload);
  const found = await api.get<RawDeployment>(path);
  for (const held of surgeOf(found)?.autoscalers ?? []) await letGo(api, workload.namespace, held);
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
