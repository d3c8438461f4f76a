/**
 * The engine sees the cluster as plain data, with only the fields that decisions read. Times are epoch milliseconds.
 */

export type Labels = Readonly<Record<string, string>>;

/** `cpu` in millicores; everything else, `memory` and `pods` included, in whole units. */
export type Resources = Readonly<Record<string, number>>;

export interface Requirement {
  readonly key: string;
  readonly operator: "In" | "NotIn" | "Exists" | "DoesNotExist" | "Gt" | "Lt";
  readonly values: readonly string[];
}

/** Every requirement must hold, so an empty selector matches everything. */
export type Selector = readonly Requirement[];

/** The key under which a node term's `matchFields` on the node's name appears. */
export const NODE_NAME_FIELD = "metadata.name";

/** At least one selector must match the node, so an empty list matches no node. */
export type NodeTerms = readonly Selector[];

export type TaintEffect = "NoSchedule" | "PreferNoSchedule" | "NoExecute";

export interface Taint {
  readonly key: string;
  readonly value?: string;
  readonly effect: TaintEffect;
  /** This field is kept only so that a patch of the taint list does not lose it. */
  readonly timeAdded?: string;
}

export interface Toleration {
  readonly key?: string;
  readonly operator: "Exists" | "Equal";
  readonly value?: string;
  readonly effect?: TaintEffect;
}

export interface PodTerm {
  /** An undefined selector matches no pod. */
  readonly selector: Selector | undefined;
  readonly namespaces: readonly string[] | "all";
  readonly topologyKey: string;
}

/** A `DoNotSchedule` topology spread constraint, with its `matchLabelKeys` folded into the selector. */
export interface TopologySpread {
  readonly selector: Selector | undefined;
  readonly topologyKey: string;
  readonly maxSkew: number;
  readonly minDomains: number;
  readonly honoursNodeAffinity: boolean;
  readonly honoursTaints: boolean;
}

export interface HostPort {
  readonly port: number;
  readonly protocol: string;
  /** The address is "0.0.0.0" if the pod sets none. */
  readonly address: string;
}

/** The hard constraints on where a pod may run. */
export interface SchedulingConstraints {
  /** What the scheduler counts: containers, init containers, sidecars and overhead, with `pods: 1`. */
  readonly requests: Resources;
  readonly nodeSelector: Selector;
  readonly nodeAffinity: NodeTerms | undefined;
  readonly tolerations: readonly Toleration[];
  readonly hostPorts: readonly HostPort[];
  readonly affinity: readonly PodTerm[];
  readonly antiAffinity: readonly PodTerm[];
  readonly spread: readonly TopologySpread[];
  readonly priority: number;
  /** This is false under `preemptionPolicy: Never`. */
  readonly preempts: boolean;
  /** Constraints that the pod has and this model lacks, in words, such as "scheduler volcano". */
  readonly unmodelled: readonly string[];
}

export interface Node {
  readonly name: string;
  readonly uid: string;
  readonly resourceVersion: string;
  /** The id is as the Node has it. Only a driver can read it. */
  readonly providerId?: string | undefined;
  /** The id is in lower case, and comes from `providerID` or else from `systemUUID`. */
  readonly serverId: string | undefined;
  /** Lower-case `systemUUID`. A new server that takes over a Node's name changes this, but not `providerID`. */
  readonly machineId?: string | undefined;
  readonly labels: Labels;
  /** Only `NO_SCALE_DOWN` and those whose key starts with `node-rollout/`. */
  readonly annotations: Labels;
  readonly taints: readonly Taint[];
  readonly cordoned: boolean;
  readonly ready: boolean;
  readonly createdAt?: number | undefined;
  /** When the status of its Ready condition last changed. */
  readonly readyChangedAt?: number | undefined;
  /** The status of its Ready condition is Unknown, because its kubelet has stopped reporting. */
  readonly unreachable: boolean;
  /** Each condition that is not healthy, as "Type=Status: message". */
  readonly badConditions: readonly string[];
  readonly capacity: Resources;
  readonly allocatable: Resources;
  readonly kubeletVersion: string;
  readonly osImage?: string | undefined;
  readonly kernelVersion?: string | undefined;
  /** The boot id changes each time the machine starts. */
  readonly bootId?: string | undefined;
  /** Its IP addresses, the internal ones first. */
  readonly addresses?: readonly string[] | undefined;
  /** From `status.volumesAttached`. */
  readonly attachedVolumes: readonly string[];
  /** Only a template node has these. A real node's are in its CSINode. */
  readonly attachLimits?: Resources | undefined;
}

/** A null value removes its key. `taints` replaces the whole list. */
export interface NodePatch {
  readonly labels?: Readonly<Record<string, string | null>>;
  readonly annotations?: Readonly<Record<string, string | null>>;
  readonly taints?: readonly Taint[];
  readonly cordoned?: boolean;
}

export interface Pod {
  readonly uid: string;
  readonly namespace: string;
  readonly name: string;
  readonly labels: Labels;
  /** Only the keys in `DRAIN_ANNOTATIONS`. */
  readonly annotations: Labels;
  readonly nodeName: string | undefined;
  /** Its creator set `nodeName`, so no scheduler, cordon or taint had a say. */
  readonly wasCreatedBound: boolean;
  readonly phase: "Pending" | "Running" | "Succeeded" | "Failed" | "Unknown";
  readonly ready: boolean;
  readonly createdAt: number;
  /** When the Ready condition last changed, or `createdAt`. */
  readonly readyChangedAt: number;
  /** Set once the pod is terminating: the end of its grace period. */
  readonly deletionDeadline: number | undefined;
  readonly finalizers: readonly string[];
  readonly restarts: number;
  readonly restartPolicy: "Always" | "OnFailure" | "Never";
  /** Some container has started at some time. An init container counts. */
  readonly hasStarted: boolean;
  /** A container other than a sidecar is running. An init container counts. */
  readonly isWorking: boolean;
  /** The containers that did its work have ended for good, and a sidecar keeps the pod from finishing. */
  readonly hasOnlySidecarsLeft: boolean;
  /** Every container other than a sidecar has a readiness probe. */
  readonly hasReadinessProbe: boolean;
  /** The scheduler has tried and found no node. */
  readonly unschedulable: boolean;
  /** The pod has a scheduling gate, so no scheduler looks at it yet. */
  readonly isGated: boolean;
  /** Why the pod does not run, such as "CrashLoopBackOff" or the scheduler's message. */
  readonly notRunningReason: string | undefined;
  readonly mirror: boolean;
  /** The controller. A Deployment stands in for its ReplicaSet. */
  readonly owner: Owner | undefined;
  /** `pod-template-hash` or `controller-revision-hash`. */
  readonly revision: string | undefined;
  /** The pod's ordinal in its StatefulSet. */
  readonly ordinal: number | undefined;
  readonly constraints: SchedulingConstraints;
  /** Names of its PersistentVolumeClaims, generic ephemeral ones excluded. */
  readonly claims: readonly string[];
  /** Names of the claims of its generic ephemeral volumes, which are deleted with the pod. */
  readonly ephemeralClaims: readonly string[];
  /** Names of its disk-backed `emptyDir` volumes. */
  readonly emptyDirs: readonly string[];
  /** The `hostPath` directories that it keeps data in. Sockets, devices, logs and read-only mounts are left out. */
  readonly hostDirectories: readonly string[];
  /** It has a `hostPath` volume, besides those that ordinary pods borrow, such as the time zone. */
  readonly usesHost: boolean;
  /**
   * The pool whose rollout has released this pod from its ReplicaSet, so that a successor starts first. `owner` still
   * names the workload.
   */
  readonly releasedFor: string | undefined;
  /** A run began to replace its claims, and did not finish. */
  readonly isReplacingClaims: boolean;
}

export const DRAIN_ANNOTATIONS = {
  safeToEvict: "cluster-autoscaler.kubernetes.io/safe-to-evict",
  safeVolumes: "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes",
  doNotDisrupt: "karpenter.sh/do-not-disrupt",
} as const;

export interface Owner {
  /** "Custom" is any kind outside Kubernetes' own API groups, even one with a built-in name. */
  readonly kind: "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "ReplicationController" | "Job" | "Custom";
  /** "Deployment shop/web". A custom kind is written "Kind.group namespace/name". */
  readonly id: string;
}

/** A Deployment, StatefulSet or DaemonSet. One that is being deleted is left out. */
export interface Workload {
  /** The same as its pods' `owner.id`. */
  readonly id: string;
  readonly kind: "Deployment" | "StatefulSet" | "DaemonSet";
  readonly namespace: string;
  readonly name: string;
  /** 0 for a DaemonSet. */
  readonly replicas: number;
  /** A StatefulSet whose policy is `OrderedReady`. */
  readonly ordered: boolean;
  /** A Deployment whose strategy never runs a pod more than it asks for: `Recreate`, or a `maxSurge` of 0. */
  readonly neverSurges: boolean;
  /** The workload is itself owned by a controller. */
  readonly operatorManaged: boolean;
  /** The labels that a StatefulSet's or Deployment's template gives its pods. */
  readonly templateLabels?: Labels | undefined;
  /** The template's `nodeName`. */
  readonly pinnedTo: string | undefined;
  /** A DaemonSet's template, with the tolerations that its controller adds. */
  readonly daemonConstraints: SchedulingConstraints | undefined;
  /** The pool named in its surge annotation, which records a replica count that has to be restored. */
  readonly surgedFor: string | undefined;
  /** Why its controller cannot create pods, such as a ResourceQuota. Only a Deployment reports this. */
  readonly createError: string | undefined;
}

/** A PodDisruptionBudget. */
export interface DisruptionBudget {
  /** "namespace/name". */
  readonly id: string;
  readonly namespace: string;
  readonly resourceVersion: string;
  /** An undefined selector matches no pod. */
  readonly selector: Selector | undefined;
  readonly minAvailable: number | string | undefined;
  readonly maxUnavailable: number | string | undefined;
  readonly alwaysAllowsUnhealthy: boolean;
  /** The budget has an owner, which may rewrite it. */
  readonly operatorManaged: boolean;
  /** The status reflects the present spec. */
  readonly observed: boolean;
  /** Why the disruption controller cannot work out the status. It then allows no disruption. */
  readonly syncError: string | undefined;
  readonly allowed: number;
  readonly healthy: number;
  readonly required: number;
  readonly expected: number;
  /** Names of the pods in `status.disruptedPods`. */
  readonly disrupted: readonly string[];
}

/** A PersistentVolume. */
export interface Volume {
  readonly name: string;
  /** "namespace/name" of the claim bound to it. */
  readonly claim: string | undefined;
  readonly claimUid: string | undefined;
  readonly createdAt?: number | undefined;
  readonly nodeAffinity: NodeTerms | undefined;
  /** The volume is `local`, or a `hostPath` that holds data, so each node that mounts it has its own copy. */
  readonly onHost: boolean;
  readonly driver: string | undefined;
  /** Its name in a node's `attachedVolumes`. */
  readonly attachedAs: string | undefined;
  /** Several nodes may mount it at once. */
  readonly shared: boolean;
}

/** A VolumeAttachment. */
export interface VolumeAttachment {
  readonly name: string;
  readonly nodeName: string;
  readonly driver: string;
  readonly volumeName: string | undefined;
}

/** A CSINode. */
export interface CsiNode {
  readonly nodeName: string;
  readonly drivers: readonly string[];
  /** By driver, how many volumes the node can attach. A driver that is left out has no limit. */
  readonly attachLimits?: Resources | undefined;
}

/** The pods behind the Service of an admission webhook that sees pod creations or evictions. */
export interface WebhookBackend {
  readonly webhook: string;
  readonly namespace: string;
  readonly selector: Selector;
}

/** A Service of type LoadBalancer. */
export interface LoadBalancer {
  /** "namespace/name". */
  readonly name: string;
  /** Selects the nodes that the cloud controller adds to the load balancer. */
  readonly nodeSelector: Selector;
}

export interface ClusterObjects {
  readonly node: Node;
  readonly pod: Pod;
  readonly workload: Workload;
  readonly budget: DisruptionBudget;
  readonly volume: Volume;
  readonly attachment: VolumeAttachment;
  readonly csiNodes: CsiNode;
  readonly loadBalancer: LoadBalancer;
}

/** A removal carries the object as it was last seen. A name that is reused comes as a removal, then an addition. */
export type ClusterChange =
  | {
      [Kind in keyof ClusterObjects]: {
        readonly kind: Kind;
        readonly object: ClusterObjects[Kind];
        readonly removed?: boolean;
      };
    }[keyof ClusterObjects]
  | { readonly kind: "webhooks"; readonly backends: readonly WebhookBackend[] };
