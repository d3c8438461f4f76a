export type PowerLoss = "server removed" | "server stopped" | "server rebooted" | "server rebuilt";

/** Why a pod stopped being ready. */
export type Cause = "evicted" | "deleted" | "unready" | PowerLoss;

/** A moment at which a pod's loss left too few ready. Times are milliseconds since the referee's start. */
export interface Dip {
  /** The workload or budget, as `namespace/name`. */
  readonly id: string;
  readonly ready: number;
  readonly required: number;
  readonly pod: string;
  readonly cause: Cause;
  readonly atMs: number;
}

/** A Deployment or StatefulSet. */
export interface WorkloadRecord {
  readonly desiredAtStart: number;
  readonly desired: number;
  readonly readyAtStart: number;
  readonly lowestReady: number;
  readonly ready: number;
  readonly wasScaledToZero: boolean;
  readonly deleted: boolean;
  readonly evictions: number;
  /** Evictions for each of its pods that began on a server since removed. */
  readonly movesPerPod: number;
}

export interface Eviction {
  readonly pod: string;
  readonly workload: string;
  readonly node: string;
  readonly atMs: number;
}

export interface Removal {
  readonly serverId: string;
  readonly node: string;
  readonly atMs: number;
  /** False for a server that was off, failed or still building. Only a running one can hurt what is on it. */
  readonly wasRunning: boolean;
  /** Unfinished pods, less DaemonSet and mirror pods. */
  readonly pods: readonly string[];
  /** Attached PersistentVolumes, less those of DaemonSet pods. */
  readonly volumes: readonly string[];
}

/** A running server that somebody stopped, rebooted or rebuilt. */
export interface Interruption extends Removal {
  readonly action: "stop" | "reboot" | "rebuild";
}

export interface Leftover {
  readonly node: string;
  readonly kind: "cordon" | "taint" | "label" | "annotation" | "no-server";
  readonly key?: string;
  /** "removed" means that the node had it at the start, so it was not the product's to remove. */
  readonly change: "added" | "changed" | "removed";
}

/** A workload lost its last ready pod because of an action, and not because of a crash. */
export interface Outage extends Dip {
  /** Its strategy has a surge, and it has no volume or host directory that one node alone can use. */
  readonly couldRunTwice: boolean;
}

/** Data that one server alone held when it was removed or rebuilt. */
export interface DataLoss {
  /** The claim, or the workload that wrote to `directories`, as `namespace/name`. */
  readonly id: string;
  readonly directories?: readonly string[];
  readonly node: string;
  readonly cause: PowerLoss;
  readonly atMs: number;
}

/** A new or rebuilt node that was in a balancer before it, and each DaemonSet's pod on it, had been Ready. */
export interface UnprovenMember {
  readonly service: string;
  readonly node: string;
  readonly forMs: number;
}

/** A node that was still in a balancer when somebody cut its server's power. */
export interface RemovedMember {
  readonly service: string;
  readonly node: string;
  readonly cause: PowerLoss;
  readonly atMs: number;
}

/** A moment at which each node that could have answered for a Service was excluded from its balancer. */
export interface EmptiedBalancer {
  readonly service: string;
  readonly excluded: readonly string[];
  readonly atMs: number;
}

export interface RefereeRecord {
  /** By `namespace/name`. */
  readonly workloads: Readonly<Record<string, WorkloadRecord>>;
  /** The lowest point of each budget that was broken. */
  readonly budgetsBroken: readonly Dip[];
  /** Workloads that lost their last ready pod. `required` holds their desired count then. */
  readonly wentDown: readonly Dip[];
  /** The first outage of each workload. */
  readonly takenDown: readonly Outage[];
  /** Workloads with no budget that had more than a quarter of their replicas, rounded up, unready. */
  readonly outpaced: readonly Dip[];
  /** In order. */
  readonly evictions: readonly Eviction[];
  /** Not counting pods that were surplus, finished, on a dead server, or whose workload was deleted. */
  readonly deletedWithoutEviction: readonly (Eviction & { readonly wasReady: boolean })[];
  readonly removals: readonly Removal[];
  readonly interruptions: readonly Interruption[];
  readonly dataLost: readonly DataLoss[];
  readonly unprovenMembers: readonly UnprovenMember[];
  readonly removedMembers: readonly RemovedMember[];
  readonly emptiedBalancers: readonly EmptiedBalancer[];
  /** Evictions for each pod that began on a server since removed or interrupted; 0 if there was no such pod. */
  readonly movesPerPod: number;
  /** These leave out masters. A server counts from its request until it is gone. */
  readonly serversAtStart: number;
  readonly serversRequested: number;
  readonly peakServers: number;
  readonly oldServersLeft: number;
  /** Ready nodes, cordoned or not, whose servers are not being removed. */
  readonly lowestReadyNodes: number;
  readonly evictedBeforeNewNodeReady: boolean;
  readonly firstRequestAtMs: number | undefined;
  readonly firstNewNodeReadyAtMs: number | undefined;
  readonly firstEvictionAtMs: number | undefined;
  /** When the old servers that went were all gone and every workload was whole again. */
  readonly finishedAtMs: number | undefined;
  /** Nodes whose cordon, taints, labels or annotations changed, if only for a while. */
  readonly markedNodes: readonly string[];
  /** Pods that were taken from their ReplicaSet, and neither evicted nor wholly given back. */
  readonly releasedPods: readonly string[];
  /** The names of all the objects, servers and images that the referee has seen. */
  readonly names: readonly string[];
  readonly leftovers: readonly Leftover[];
  /** Volumes and ports that no server has, and that were not so at the start, such as `volume <id>`. */
  readonly orphanedResources: readonly string[];
}
