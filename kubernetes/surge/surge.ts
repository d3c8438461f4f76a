/** A second replica for a Deployment. Every change is recorded before or with it, so any prefix can be undone. */
import type { Workload } from "../../rollout/model/cluster.ts";
import type { Api } from "../http/api.ts";
import { ignoring, isNotFound } from "../http/errors.ts";
import { pathOf } from "../http/paths.ts";
import { trimDeployment } from "../trim/workloads.ts";
import type { RawDeployment, Stored } from "../wire.ts";
import { autoscalersToHold, hold, letGo, SURGED_REPLICAS } from "./autoscalers.ts";
import { disowning, edit } from "./edit.ts";
import { recordOf, SURGE_ANNOTATION, SURGE_VERSION, type SurgeRecord } from "./record.ts";

const CONTROLLER_WAITS_MS = [50, 200, 750, 2000];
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
  const settled = await untilObserved(api, path, cleared);
  if (settled) await clearReplicaSets(api, settled);
  return settled && trimDeployment(settled);
}

/** Until the controller has seen the annotation go, it may copy it again. One that is down is not waited for. */
async function untilObserved(
  api: Api,
  path: string,
  known: RawDeployment | undefined,
): Promise<RawDeployment | undefined> {
  let current = known;
  for (const waitMs of CONTROLLER_WAITS_MS) {
    if (!current || (current.status?.observedGeneration ?? 0) >= (current.metadata.generation ?? 0)) break;
    await api.sleep(waitMs);
    current = await api.get<RawDeployment>(path);
  }
  return current;
}

/** The controller copies a Deployment's annotations to its ReplicaSet, and `kubectl rollout undo` copies them back. */
async function clearReplicaSets(api: Api, { metadata: { namespace, uid }, spec }: RawDeployment): Promise<void> {
  const labelSelector = Object.entries(spec?.selector.matchLabels ?? {})
    .map(([key, value]) => `${key}=${value}`)
    .join(",");
  const nameIfMarked = ({ metadata: { name, annotations = {}, ownerReferences = [] } }: Stored): string | undefined =>
    SURGE_ANNOTATION in annotations && ownerReferences.some((owner) => owner.uid === uid) ? name : undefined;
  const { items } = await api.list(pathOf("replicasets", { namespace }), nameIfMarked, { labelSelector });
  for (const name of items) {
    const path = pathOf("replicasets", { namespace, name });
    await api.send({ method: "PATCH", path, body: { metadata: recording(null) } }).catch(ignoring(isNotFound));
  }
}
