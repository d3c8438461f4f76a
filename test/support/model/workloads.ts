/** Terse descriptions of workloads, and the objects that they stand for. */
import type {
  DisruptionBudget,
  ClusterChange,
  SchedulingConstraints,
  Owner,
  Pod,
} from "../../../src/engine/model/cluster.ts";
import { selectorOf } from "../../../src/engine/model/selectors.ts";
import type { FaultyWorkload } from "./faulty-kubelets.ts";
import * as make from "../objects.ts";

export const CSI_DRIVER = "cinder.csi.openstack.org";

export interface WorkloadOptions extends FaultyWorkload {
  namespace?: string;
  /** Millicores for each pod; 100 by default. */
  cpu?: number;
  /** Either of these gives it a budget of its own name. */
  maxUnavailable?: number | string;
  minAvailable?: number | string;
  alwaysAllow?: boolean;
  onePerNode?: boolean;
  nodeSelector?: Record<string, string>;
  /** Volumes for each pod, tied to the zone in which it starts. */
  volumes?: number;
  /** Claims that all its pods mount. Other workloads may name them too. */
  claims?: string[];
  /** Makes those volumes local ones, tied to their nodes by this label. */
  localBy?: string;
  /** A Deployment whose strategy is `Recreate`. */
  exclusive?: boolean;
  /** A StatefulSet whose policy is `Parallel`. */
  parallel?: boolean;
  /** The nodes on which its pods start, in turn. The scheduler picks by default. */
  on?: string[];
  needs?: Partial<SchedulingConstraints>;
  /** Anything else about its pods, such as `annotations` or `emptyDirs`. */
  pod?: Partial<Pod>;
}

export interface WorkloadSpec extends WorkloadOptions {
  kind: Owner["kind"] | "Pod";
  name: string;
  replicas: number;
}

const workloadFactory =
  (kind: WorkloadSpec["kind"]) =>
  (name: string, replicas = 1, options: WorkloadOptions = {}): WorkloadSpec => ({ kind, name, replicas, ...options });

export const deployment = workloadFactory("Deployment");
export const statefulSet = workloadFactory("StatefulSet");
/** Its pods run for `runMs`, or for ever. */
export const job = workloadFactory("Job");
/** Pods that an operator's own kind controls. */
export const operatorManaged = workloadFactory("Custom");
export const ownerless = (name: string, options: WorkloadOptions = {}) => workloadFactory("Pod")(name, 1, options);
/** It tolerates every taint, unless `needs` says otherwise. */
export const daemonSet = (name: string, options: WorkloadOptions = {}) =>
  workloadFactory("DaemonSet")(name, 0, {
    ...options,
    needs: { tolerations: [{ operator: "Exists" }], ...options.needs },
  });

export function idOf({ kind, name, namespace = "default" }: WorkloadSpec) {
  return `${kind === "Custom" ? "Cluster.example.com" : kind} ${namespace}/${name}`;
}

export function templateOf(plan: WorkloadSpec): Pod {
  const { kind, name, namespace = "default", cpu = 100, nodeSelector = {} } = plan;
  return make.pod(name, {
    namespace,
    owner: kind === "Pod" ? undefined : { kind, id: idOf(plan) },
    revision: "1",
    constraints: make.needs({
      nodeSelector: selectorOf(nodeSelector),
      antiAffinity: plan.onePerNode ? [make.term(name, make.HOST, { namespaces: [namespace] })] : [],
      ...plan.needs,
      requests: { cpu, ...plan.needs?.requests },
    }),
    claims: plan.claims ?? [],
    ...plan.pod,
    labels: { app: name, ...plan.pod?.labels },
  });
}

function budgetsOf({
  name,
  namespace = "default",
  minAvailable,
  maxUnavailable,
  alwaysAllow,
}: WorkloadSpec): DisruptionBudget[] {
  if (minAvailable === undefined && maxUnavailable === undefined) return [];
  return [make.budget(name, { namespace, minAvailable, maxUnavailable, alwaysAllowsUnhealthy: alwaysAllow ?? false })];
}

export function* objectsOf(plan: WorkloadSpec, now: number): Iterable<ClusterChange> {
  const { kind, name, replicas, namespace = "default", on = [], volumes = 0 } = plan;
  const template = { ...templateOf(plan), createdAt: now, readyChangedAt: now };
  if (kind === "Deployment" || kind === "StatefulSet" || kind === "DaemonSet") {
    const ordered = kind === "StatefulSet" && !plan.parallel;
    const daemonNeeds = kind === "DaemonSet" ? template.constraints : undefined;
    yield {
      kind: "workload",
      object: make.workload(name, {
        kind,
        namespace,
        replicas,
        ordered,
        daemonConstraints: daemonNeeds,
        neverSurges: plan.exclusive ?? false,
      }),
    };
  }
  yield* budgetsOf(plan).map(make.changeOf);
  yield* template.claims.map((claim) => make.changeOf(volumeFor(namespace, claim)));
  for (let position = 0; position < replicas; position++) {
    const podName = kind === "Pod" ? name : `${name}-${position}`;
    const claims = Array.from({ length: volumes }, (_, number) => `data-${number}-${podName}`);
    if (plan.localBy === undefined) yield* claims.map((claim) => make.changeOf(volumeFor(namespace, claim)));
    const own = {
      uid: `uid-${namespace}-${podName}`,
      name: podName,
      nodeName: on[position % on.length],
      claims: [...claims, ...template.claims],
    };
    yield { kind: "pod", object: { ...template, ...own, ordinal: kind === "StatefulSet" ? position : undefined } };
  }
}

/** Lists the volumes to provision once the pods are scheduled. Only a volume tied by host name has the type `local`. */
export function localVolumesOf({ name, replicas, namespace = "default", volumes = 0, localBy }: WorkloadSpec) {
  if (localBy === undefined) return [];
  const claims = Array.from(
    { length: replicas * volumes },
    (_, at) => `data-${at % volumes}-${name}-${Math.floor(at / volumes)}`,
  );
  const tie = { nodeAffinity: [selectorOf({ [localBy]: "" })], onHost: localBy === make.HOST };
  return claims.map((claim) => make.volume(claim, { claim: `${namespace}/${claim}`, ...tie }));
}

const volumeFor = (namespace: string, claim: string) =>
  make.volume(`pv-${namespace}-${claim}`, {
    claim: `${namespace}/${claim}`,
    driver: CSI_DRIVER,
    attachedAs: `kubernetes.io/csi/${CSI_DRIVER}^${namespace}-${claim}`,
  });
