import type { V1DeploymentStrategy, V1PodSpec } from "@kubernetes/client-node";
import type { Manifest, Wire } from "./cluster/kinds.ts";
import { volume } from "./cluster/volumes.ts";

export { deploy, type DeployOptions, type Manifests, untilWhole } from "./cluster/deploy.ts";
export { volume };

export interface BudgetSpec {
  readonly minAvailable?: number | string;
  readonly maxUnavailable?: number | string;
  readonly unhealthyPodEvictionPolicy?: "AlwaysAllow" | "IfHealthyBudget";
  readonly selector?: object;
}

export interface HostPath {
  readonly path: string;
  readonly type?: string;
  readonly readOnly?: boolean;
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
  /** A claim of a block volume, which an init container gets as a device. */
  readonly blockClaim?: string;
  readonly hostPaths?: readonly HostPath[];
  /** Mounts an `emptyDir`. */
  readonly scratch?: boolean;
  /** Merged over the pod's spec. */
  readonly spec?: Partial<Wire<V1PodSpec>>;
}

export interface WorkloadOptions extends PodOptions {
  /** @defaultValue 1 */
  readonly replicas?: number;
}

export interface DeploymentOptions extends WorkloadOptions {
  readonly strategy?: Wire<V1DeploymentStrategy>;
  /** For pods whose `labels` set another `app`. */
  readonly selector?: object;
}

export interface StatefulSetOptions extends WorkloadOptions {
  /** Gives each replica a volume that attaches in any zone. */
  readonly volumes?: boolean;
  /** Gives each replica a volume, in these zones by turns. */
  readonly volumeZones?: readonly string[];
  /** Gives each replica a claim of this class, for a provisioner to fill. */
  readonly storageClass?: string;
  readonly podManagementPolicy?: "OrderedReady" | "Parallel";
}

const selectorOf = (name: string): object => ({ matchLabels: { app: name } });

function volumesOf({ claims = [], hostPaths = [], scratch }: PodOptions): {
  volumes: object[];
  volumeMounts: object[];
} {
  const sources = [
    ...claims.map((claimName) => ({ name: claimName, readOnly: false, persistentVolumeClaim: { claimName } })),
    ...hostPaths.map(({ readOnly, ...hostPath }, at) => ({ name: `host-${at}`, readOnly, hostPath })),
    ...(scratch ? [{ name: "scratch", readOnly: false, emptyDir: {} }] : []),
  ];
  return {
    volumes: sources.map((source) => ({ ...source, readOnly: undefined })),
    volumeMounts: sources.map(({ name, readOnly }) => ({ name, readOnly, mountPath: `/mnt/${name}` })),
  };
}

function template(name: string, options: PodOptions): { metadata: object; spec: object } {
  const { cpu = "100m", memory, onePerNode, labels, annotations, blockClaim, spec } = options;
  const { volumes, volumeMounts } = volumesOf(options);
  const volumeDevices = [{ name: blockClaim, devicePath: "/block" }];
  const apart = { labelSelector: selectorOf(name), topologyKey: "kubernetes.io/hostname" };
  return {
    metadata: { labels: { app: name, ...labels }, annotations },
    spec: {
      containers: [
        { name: "main", image: `sandbox.test/${name}`, resources: { requests: { cpu, memory } }, volumeMounts },
      ],
      volumes,
      ...(blockClaim && {
        initContainers: [{ name: "device", image: `sandbox.test/${name}`, volumeDevices }],
        volumes: [...volumes, { name: blockClaim, persistentVolumeClaim: { claimName: blockClaim } }],
      }),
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

export function deployment(name: string, options: DeploymentOptions = {}): Manifest[] {
  const { replicas = 1, strategy, selector = selectorOf(name) } = options;
  return workload("Deployment", name, options, { replicas, strategy, selector });
}

export function statefulSet(name: string, options: StatefulSetOptions = {}): Manifest[] {
  const { replicas = 1, namespace, volumeZones: zones, storageClass: storageClassName, podManagementPolicy } = options;
  const spec = { replicas, selector: selectorOf(name), serviceName: name, podManagementPolicy };
  if (!zones && !options.volumes && !storageClassName) return workload("StatefulSet", name, options, spec);
  const volumes = Array.from({ length: storageClassName ? 0 : replicas }, (_, ordinal) =>
    volume(`data-${name}-${ordinal}`, { namespace, zone: zones?.[ordinal % zones.length] }),
  );
  const claim = { accessModes: ["ReadWriteOnce"], storageClassName, resources: { requests: { storage: "1Gi" } } };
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

export interface LoadBalancerOptions {
  readonly namespace?: string;
  /** The workload whose pods it selects. By default, the one of its own name. */
  readonly app?: string;
  readonly annotations?: Readonly<Record<string, string>>;
  readonly externalTrafficPolicy?: "Cluster" | "Local";
  readonly nodePort?: number;
}

/** A Service of type LoadBalancer. It has a balancer only once `balanceService` gives it one. */
export function loadBalancer(name: string, options: LoadBalancerOptions = {}): Manifest[] {
  const { namespace = "default", app = name, annotations, externalTrafficPolicy, nodePort } = options;
  const spec = { type: "LoadBalancer", externalTrafficPolicy, selector: { app }, ports: [{ port: 80, nodePort }] };
  return [{ kind: "Service", metadata: { name, namespace, annotations }, spec }];
}

export function barePod(name: string, options: PodOptions = {}): Manifest[] {
  const { metadata, spec } = template(name, options);
  const { namespace = "default" } = options;
  return [{ kind: "Pod", metadata: { name, namespace, ...metadata }, spec }, ...budgetOf(name, options)];
}
