/** Terse builders of model objects. Each takes a name, and whatever differs from a plain, healthy object. */
import { ClusterIndex } from "../../src/engine/model/index/cluster-index.ts";
import type {
  DisruptionBudget,
  ClusterChange,
  SchedulingConstraints,
  Node,
  Owner,
  Pod,
  PodTerm,
  TopologySpread,
  Volume,
  Workload,
} from "../../src/engine/model/cluster.ts";
import { selectorOf } from "../../src/engine/model/selectors.ts";

export const HOST = "kubernetes.io/hostname";
export const ZONE = "topology.kubernetes.io/zone";
export const GIB = 2 ** 30;

/** Ready, with 4 CPUs, 16 GiB and 110 pods. `labels` and `allocatable` are merged over the defaults. */
export function node(name: string, { labels, allocatable, ...rest }: Partial<Node> = {}): Node {
  const resources = { cpu: 4000, memory: 16 * GIB, pods: 110, ...allocatable };
  return {
    name,
    uid: `uid-${name}`,
    resourceVersion: "1",
    serverId: `server-${name}`,
    labels: { [HOST]: name, ...labels },
    annotations: {},
    taints: [],
    cordoned: false,
    ready: true,
    unreachable: false,
    badConditions: [],
    capacity: resources,
    allocatable: resources,
    kubeletVersion: "v1.34.3",
    attachedVolumes: [],
    ...rest,
  };
}

export const needs = ({ requests, ...rest }: Partial<SchedulingConstraints> = {}): SchedulingConstraints => ({
  requests: { pods: 1, ...requests },
  nodeSelector: [],
  nodeAffinity: undefined,
  tolerations: [],
  hostPorts: [],
  affinity: [],
  antiAffinity: [],
  spread: [],
  priority: 0,
  preempts: true,
  unmodelled: [],
  ...rest,
});

/** Matches the pods of an app in the default namespace. */
export const term = (app: string, topologyKey = HOST, rest: Partial<PodTerm> = {}): PodTerm => ({
  selector: selectorOf({ app }),
  namespaces: ["default"],
  topologyKey,
  ...rest,
});

export const spread = (app: string, topologyKey = ZONE, rest: Partial<TopologySpread> = {}): TopologySpread => ({
  selector: selectorOf({ app }),
  topologyKey,
  maxSkew: 1,
  minDomains: 1,
  honoursNodeAffinity: true,
  honoursTaints: false,
  ...rest,
});

export const owner = (name: string, kind: Owner["kind"] = "Deployment", namespace = "default"): Owner => ({
  kind,
  id: `${kind} ${namespace}/${name}`,
});

const NO_NEEDS = needs();

/** "web-1" has the label `app: web` and belongs to the Deployment web. It is Ready if it has a `nodeName`. */
export function pod(name: string, rest: Partial<Pod> = {}): Pod {
  const { namespace = "default", nodeName } = rest;
  const app = name.replace(/-[^-]*$/, "");
  return {
    uid: `uid-${namespace}-${name}`,
    namespace,
    name,
    labels: { app },
    annotations: {},
    nodeName,
    phase: nodeName === undefined ? "Pending" : "Running",
    ready: nodeName !== undefined,
    wasCreatedBound: false,
    createdAt: 0,
    readyChangedAt: 0,
    deletionDeadline: undefined,
    finalizers: [],
    restarts: 0,
    restartPolicy: rest.owner?.kind === "Job" ? "Never" : "Always",
    hasStarted: nodeName !== undefined && rest.phase !== "Pending",
    isWorking: false,
    hasOnlySidecarsLeft: false,
    hasReadinessProbe: false,
    unschedulable: false,
    isGated: false,
    notRunningReason: undefined,
    mirror: false,
    owner: owner(app, "Deployment", namespace),
    revision: undefined,
    ordinal: undefined,
    constraints: NO_NEEDS,
    claims: [],
    ephemeralClaims: [],
    emptyDirs: [],
    hostDirectories: [],
    usesHost: false,
    releasedFor: undefined,
    isReplacingClaims: false,
    ...rest,
  };
}

/** A Deployment of one replica, unless `kind` says otherwise. */
export function workload(name: string, rest: Partial<Workload> = {}): Workload {
  const { kind = "Deployment", namespace = "default" } = rest;
  return {
    id: owner(name, kind, namespace).id,
    kind,
    namespace,
    name,
    replicas: kind === "DaemonSet" ? 0 : 1,
    ordered: kind === "StatefulSet",
    neverSurges: false,
    operatorManaged: false,
    pinnedTo: undefined,
    daemonConstraints: kind === "DaemonSet" ? NO_NEEDS : undefined,
    surgedFor: undefined,
    createError: undefined,
    ...rest,
  };
}

/** Selects `app: <name>`, and lets one of three healthy pods go. */
export function budget(name: string, rest: Partial<DisruptionBudget> = {}): DisruptionBudget {
  const { namespace = "default" } = rest;
  return {
    id: `${namespace}/${name}`,
    namespace,
    resourceVersion: "1",
    selector: selectorOf({ app: name }),
    minAvailable: undefined,
    maxUnavailable: rest.minAvailable === undefined ? 1 : undefined,
    alwaysAllowsUnhealthy: false,
    operatorManaged: false,
    observed: true,
    syncError: undefined,
    allowed: 1,
    healthy: 3,
    required: 2,
    expected: 3,
    disrupted: [],
    ...rest,
  };
}

/** Bound to the claim of the same name in the default namespace. */
export const volume = (name: string, rest: Partial<Volume> = {}): Volume => ({
  name,
  claim: `default/${name}`,
  claimUid: `uid-${name}`,
  nodeAffinity: undefined,
  onHost: false,
  driver: undefined,
  attachedAs: undefined,
  shared: false,
  ...rest,
});

export type ModelObject = Node | Pod | Workload | DisruptionBudget | Volume;

export function changeOf(object: ModelObject): ClusterChange {
  if ("allocatable" in object) return { kind: "node", object };
  if ("phase" in object) return { kind: "pod", object };
  if ("replicas" in object) return { kind: "workload", object };
  if ("allowed" in object) return { kind: "budget", object };
  return { kind: "volume", object };
}

export function indexOf(objects: Iterable<ModelObject>): ClusterIndex {
  const index = new ClusterIndex();
  for (const object of objects) index.apply(changeOf(object));
  return index;
}
