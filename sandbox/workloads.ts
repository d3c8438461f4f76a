import type { V1PodDisruptionBudget, V1PodSpec } from "@kubernetes/client-node";
import type { Api } from "./cluster/api.ts";
import { idOf, isFinished, isServing, type Manifest, type Pod } from "./cluster/kinds.ts";
import { volume } from "./cluster/volumes.ts";
import { until } from "./until.ts";

export { volume };

export interface BudgetSpec {
  readonly minAvailable?: number | string;
  readonly maxUnavailable?: number | string;
  readonly unhealthyPodEvictionPolicy?: "AlwaysAllow" | "IfHealthyBudget";
  readonly selector?: object;
}

export interface PodOptions {
  /** @defaultValue `"default"` */
  readonly namespace?: string;
  /** @defaultValue `"100m"` */
  readonly cpu?: string;
  readonly memory?: string;
  /** Adds a PodDisruptionBudget of the same name. */
  readonly budget?: BudgetSpec;
  /** Required anti-affinity by host name. */
  readonly onePerNode?: boolean;
  /** For the pods, beside `app: <name>`. */
  readonly labels?: Readonly<Record<string, string>>;
  /** For the pods. The kubelets read `sandbox/start-ms`, `stop-ms`, `run-ms` and `never-ready`. */
  readonly annotations?: Readonly<Record<string, string>>;
  /** Claims to mount; `volume` makes them. */
  readonly claims?: readonly string[];
  /** Merged over the pod's spec. */
  readonly spec?: Partial<V1PodSpec>;
}

export interface WorkloadOptions extends PodOptions {
  /** @defaultValue 1 */
  readonly replicas?: number;
}

export interface StatefulSetOptions extends WorkloadOptions {
  /** Gives each replica a volume, in these zones by turns. */
  readonly volumeZones?: readonly string[];
  readonly podManagementPolicy?: "OrderedReady" | "Parallel";
}

/** Builders return lists, which may be nested freely. */
export type Manifests = readonly (Manifest | Manifests)[];

const selectorOf = (name: string): object => ({ matchLabels: { app: name } });

function template(name: string, options: PodOptions): { metadata: object; spec: object } {
  const { cpu = "100m", memory, onePerNode, labels, annotations, claims, spec } = options;
  const apart = { labelSelector: selectorOf(name), topologyKey: "kubernetes.io/hostname" };
  return {
    metadata: { labels: { app: name, ...labels }, annotations },
    spec: {
      containers: [{ name: "main", image: `sandbox.test/${name}`, resources: { requests: { cpu, memory } } }],
      volumes: claims?.map((claimName) => ({ name: claimName, persistentVolumeClaim: { claimName } })),
      ...(onePerNode && { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } } }),
      ...spec,
    },
  };
}

function workload(kind: Manifest["kind"], name: string, options: PodOptions, spec: object): Manifest[] {
  const { namespace = "default" } = options;
  const manifest = { kind, metadata: { name, namespace }, spec: { template: template(name, options), ...spec } };
  return [manifest, ...budgetOf(name, options)];
}

const budgetOf = (name: string, { namespace, budget: spec }: PodOptions): Manifest[] =>
  spec ? budget(name, { ...spec, namespace }) : [];

/** Selects `app: <name>` unless given another `app` or a `selector`. */
export function budget(name: string, options: BudgetSpec & { namespace?: string; app?: string }): Manifest[] {
  const { namespace = "default", app = name, ...spec } = options;
  return [{ kind: "PodDisruptionBudget", metadata: { name, namespace }, spec: { selector: selectorOf(app), ...spec } }];
}

export const deployment = (name: string, options: WorkloadOptions = {}): Manifest[] =>
  workload("Deployment", name, options, { replicas: options.replicas ?? 1, selector: selectorOf(name) });

export function statefulSet(name: string, options: StatefulSetOptions = {}): Manifest[] {
  const { replicas = 1, namespace, volumeZones: zones, podManagementPolicy } = options;
  const spec = { replicas, selector: selectorOf(name), serviceName: name, podManagementPolicy };
  if (!zones) return workload("StatefulSet", name, options, spec);
  const volumes = Array.from({ length: replicas }, (_, ordinal) =>
    volume(`data-${name}-${ordinal}`, { namespace, zone: zones[ordinal % zones.length] }),
  );
  const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
  const volumeClaimTemplates = [{ metadata: { name: "data" }, spec: claim }];
  return [...volumes.flat(), ...workload("StatefulSet", name, options, { ...spec, volumeClaimTemplates })];
}

/** Tolerates every taint, as a network or storage agent does. */
export function daemonSet(name: string, options: PodOptions = {}): Manifest[] {
  const spec = { tolerations: [{ operator: "Exists" }], ...options.spec };
  return workload("DaemonSet", name, { ...options, spec }, { selector: selectorOf(name) });
}

/** Its pods succeed after `runMs`, and run for ever without it. */
export function job(name: string, options: WorkloadOptions & { runMs?: number } = {}): Manifest[] {
  const { replicas = 1, runMs } = options;
  const annotations = { ...(runMs !== undefined && { "sandbox/run-ms": String(runMs) }), ...options.annotations };
  const spec = { restartPolicy: "Never", ...options.spec };
  return workload("Job", name, { ...options, annotations, spec }, { parallelism: replicas, completions: replicas });
}

export function barePod(name: string, options: PodOptions = {}): Manifest[] {
  const { metadata, spec } = template(name, options);
  const { namespace = "default" } = options;
  return [{ kind: "Pod", metadata: { name, namespace, ...metadata }, spec }, ...budgetOf(name, options)];
}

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

async function isWhole(api: Api, { kind, metadata }: Manifest): Promise<boolean> {
  const pods = await api.watch("Pod");
  const matching = (labels: Record<string, string> = {}): Pod[] => {
    const wanted = Object.entries(labels);
    const matches = ({ metadata: pod }: Pod): boolean =>
      pod.namespace === metadata.namespace && wanted.every(([key, value]) => pod.labels?.[key] === value);
    return pods.list().filter(matches);
  };
  switch (kind) {
    case "Deployment":
    case "StatefulSet": {
      const spec = (await api.watch(kind)).get(metadata)?.spec;
      return matching(spec?.selector.matchLabels).filter(isSettled).length === spec?.replicas;
    }
    case "DaemonSet": {
      const { spec, status } = (await api.watch(kind)).get(metadata) ?? {};
      const settled = matching(spec?.selector.matchLabels).filter(isSettled).length;
      return status?.observedGeneration !== undefined && settled >= status.desiredNumberScheduled;
    }
    case "Job": {
      const spec = (await api.watch(kind)).get(metadata)?.spec;
      const begun = matching(spec?.selector?.matchLabels).filter((pod) => isSettled(pod) || isFinished(pod));
      return begun.length >= (spec?.parallelism ?? 1);
    }
    case "Pod": {
      const pod = pods.get(metadata);
      return pod !== undefined && (isSettled(pod) || isFinished(pod));
    }
    case "PodDisruptionBudget":
      return hasCounted((await api.watch(kind)).get(metadata), matching);
    default:
      return true;
  }
}

function hasCounted(
  { spec, status }: V1PodDisruptionBudget = {},
  matching: (labels?: Record<string, string>) => Pod[],
): boolean {
  if (status?.conditions?.some(({ reason }) => reason === "SyncFailed")) return true;
  if (!status?.observedGeneration) return false;
  const { matchLabels, matchExpressions } = spec?.selector ?? {};
  return matchExpressions !== undefined || status.currentHealthy === matching(matchLabels).filter(isServing).length;
}
