import { until } from "../until.ts";
import type { Api } from "./api.ts";
import { idOf, isFinished, isServing, type Kind, type Manifest, type Pod, type Resource } from "./kinds.ts";

/** Builders return lists, which may be nested freely. */
export type Manifests = readonly (Manifest | Manifests)[];

export interface DeployOptions {
  /** @defaultValue true */
  readonly wait?: boolean;
  /** @defaultValue 120000 */
  readonly timeoutMs?: number;
}

const flatten = (manifests: Manifests): Manifest[] =>
  manifests.flatMap((entry) => ("kind" in entry ? [entry] : flatten(entry)));

/** Applies the manifests and their namespaces, then waits until each workload is whole and each budget knows it. */
export async function deploy(api: Api, nested: Manifests, options: DeployOptions = {}): Promise<void> {
  const manifests = flatten(nested);
  const namespaces = new Set(manifests.flatMap(({ metadata }) => metadata.namespace ?? []));
  await Promise.all(namespaces.values().map((name) => api.apply({ kind: "Namespace", metadata: { name } })));
  // Claims come before their StatefulSet, which would otherwise make its own.
  const stageOf = ({ kind }: Manifest): number => ["PersistentVolume", "PersistentVolumeClaim"].indexOf(kind);
  for (const stage of [0, 1, -1]) {
    await Promise.all(manifests.filter((manifest) => stageOf(manifest) === stage).map((each) => api.apply(each)));
  }
  if (options.wait !== false) await untilWhole(api, manifests, options.timeoutMs);
}

/** Waits until each of these workloads has all its pods Ready. A pod marked never-ready need only be Running. */
export async function untilWhole(api: Api, nested: Manifests, timeoutMs = 120_000): Promise<void> {
  const manifests = flatten(nested);
  const kinds = ["Pod", "Node", "Deployment", "StatefulSet", "DaemonSet", "Job", "PodDisruptionBudget"] as const;
  await Promise.all(kinds.map(async (kind) => (await api.watch(kind)).catchUp()));
  const deadline = Date.now() + timeoutMs;
  const isBudget = ({ kind }: Manifest): number => Number(kind === "PodDisruptionBudget");
  for (const manifest of manifests.toSorted((a, b) => isBudget(a) - isBudget(b))) {
    const what = `${manifest.kind} ${idOf(manifest.metadata)} to be whole`;
    await until(what, () => isWhole(api, manifest), Math.max(deadline - Date.now(), 0));
  }
}

const isSettled = (pod: Pod): boolean =>
  pod.metadata.annotations?.["sandbox/never-ready"] === "true" ? pod.status?.phase === "Running" : isServing(pod);

type PodsMatching = (labels?: Record<string, string>) => Pod[];

async function isWhole(api: Api, { kind, metadata }: Manifest): Promise<boolean> {
  const pods = await api.watch("Pod");
  const matching: PodsMatching = (labels = {}) => {
    const wanted = Object.entries(labels);
    const matches = ({ metadata: pod }: Pod): boolean =>
      pod.namespace === metadata.namespace && wanted.every(([key, value]) => pod.labels?.[key] === value);
    return pods.list().filter(matches);
  };
  const check = async <K extends Kind>(of: K, holds: (object: Resource<K>, pods: PodsMatching) => boolean) => {
    const object = (await api.watch(of)).get(metadata);
    return object !== undefined && holds(object, matching);
  };
  switch (kind) {
    case "Deployment":
    case "StatefulSet":
      return check(kind, hasReplicas);
    case "DaemonSet":
      return check(kind, coversNodes);
    case "Job":
      return check(kind, isUnderWay);
    case "Pod":
      return check(kind, hasBegun);
    case "PodDisruptionBudget":
      return check(kind, hasCounted);
    default:
      return true;
  }
}

const hasBegun = (pod: Pod): boolean => isSettled(pod) || isFinished(pod);

const hasReplicas = ({ spec }: Resource<"Deployment" | "StatefulSet">, matching: PodsMatching): boolean =>
  matching(spec?.selector.matchLabels).filter(isSettled).length === spec?.replicas;

const coversNodes = ({ spec, status }: Resource<"DaemonSet">, matching: PodsMatching): boolean =>
  status?.observedGeneration !== undefined &&
  matching(spec?.selector.matchLabels).filter(isSettled).length >= status.desiredNumberScheduled;

const isUnderWay = ({ spec }: Resource<"Job">, matching: PodsMatching): boolean =>
  matching(spec?.selector?.matchLabels).filter(hasBegun).length >= (spec?.parallelism ?? 1);

function hasCounted({ spec, status }: Resource<"PodDisruptionBudget">, matching: PodsMatching): boolean {
  if (status?.conditions?.some(({ reason }) => reason === "SyncFailed")) return true;
  if (!status?.observedGeneration) return false;
  const selector = spec?.selector;
  if (!selector || selector.matchExpressions) return true;
  return status.currentHealthy === matching(selector.matchLabels).filter(isServing).length;
}
