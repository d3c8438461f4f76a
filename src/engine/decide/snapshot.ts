/** A snapshot holds everything that a decision reads. */
import type { Problem } from "../../lib/errors.ts";
import type { Goal } from "../goal.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Journal, Timings } from "../journal.ts";
import type { CloudView, Member } from "../model/cloud.ts";
import type { Pod } from "../model/cluster.ts";
import type { EtcdReading } from "../model/etcd.ts";
import type { PodFailure } from "../model/pod-failures.ts";
import type { EvictionReply, ControlCommand } from "../ports.ts";

export interface DiagnosticTargets {
  readonly servers: readonly Member[];
  readonly pods: readonly Pod[];
}

export interface Failure extends Problem {
  /** The failure no longer applies once the pool has another operation. */
  readonly operationId: string;
  /** "configured" follows `onFailure`. */
  readonly response: "configured" | "rollback" | "stop";
  /** The diagnostics of these servers and pods are saved before anything is undone. */
  readonly diagnosticTargets?: DiagnosticTargets | undefined;
}

/** The final result of an action. A success is kept only for actions that run once. */
export type ActionResult =
  | { readonly ok: true; readonly text?: string | undefined }
  | (Problem & { readonly ok: false; readonly operationId: string | undefined });

/** One pool's part in a run. */
export interface RolloutState {
  readonly goal: Goal;
  readonly joinedAt: number;
  /** The journal holds the operation for this goal. */
  readonly preflightPassed: boolean;
  readonly failure: Failure | undefined;
  /** By action key. */
  readonly results: ReadonlyMap<string, ActionResult>;
  /** When each present wait was first seen, by its key. */
  readonly waitingSince: ReadonlyMap<string, number>;
  /** Keys of the actions under way. */
  readonly actionsInFlight: ReadonlySet<string>;
  readonly podsMoved: number;
  readonly lastMoveAt: number;
  /** What this run has measured. */
  readonly timings: { read(): Timings };
}

/** A workload whose pods the rollout has evicted. */
export interface PodMove {
  readonly workloadId: string;
  readonly pool: string;
  /** How many healthy pods it should have again. */
  readonly baseline: number;
  /** The baseline, or more if an evicted pod was down only with its node. Fewer healthy pods need an explanation. */
  readonly provenHealthy: number;
  /** How many pods it had. */
  readonly size: number;
  readonly revisions: ReadonlySet<string | undefined>;
  /** Its pods that the rollout evicted, the latest last. */
  readonly evictedPods: readonly Pod[];
  /** UIDs of those among them that were crashing or flapping where they were. */
  readonly unstablePodUids: ReadonlySet<string>;
  readonly evictions: number;
  /** This is when the latest eviction was first requested. A retry does not change it. */
  readonly lastAt: number;
  /** When a replacement that has not appeared is no longer expected. */
  readonly expiresAt: number;
}

export interface EvictionRefusal extends Extract<EvictionReply, { kind: "refused" }> {
  readonly at: number;
  readonly count: number;
  /** The resource version that the pod's budget had when the eviction was sent. */
  readonly budgetVersion: string | undefined;
}

/** How a pod that runs to completion has ended. */
export interface PodCompletion {
  readonly pod: Pod;
  readonly at: number;
}

/** Holds what the watch has shown of pods over time, which no single read can tell. */
export interface PodHistory {
  /** By UID. */
  readonly podFailures: ReadonlyMap<string, PodFailure>;
  /** By family of Jobs: the latest pods that failed, and those that succeeded. */
  readonly failures: ReadonlyMap<string, readonly PodCompletion[]>;
  readonly successes: ReadonlyMap<string, readonly PodCompletion[]>;
  /** Since when a Ready pod has been so without a break. */
  readySince(pod: Pod): number;
}

/** The time for which a move left a workload with no healthy pod. */
export interface Outage {
  readonly since: number;
  readonly until: number | undefined;
}

/** Holds what a run knows of its own evictions. A run that starts without it is briefly slower, but never less safe. */
export interface Expectations {
  /** By UID: pods that we are evicting or have evicted, and that the watch still shows as live. */
  readonly evicted: ReadonlyMap<string, Pod>;
  readonly refusals: ReadonlyMap<string, EvictionRefusal>;
  readonly moves: ReadonlyMap<string, PodMove>;
  /** UIDs of the pods that look like work, but leave when a webhook or an operator's budget lets them. */
  readonly guardedWork: ReadonlySet<string>;
  /** When an operator last moved a pod whose eviction had been refused. */
  readonly lastOperatorMoveAt: number;
  /** By UID, the pool for which a pod is released from its ReplicaSet. Our own writes count before the watch shows them. */
  readonly released: ReadonlyMap<string, string>;
  readonly history: PodHistory;
  /** By workload. */
  readonly outages: ReadonlyMap<string, Outage>;
  /** By Deployment or StatefulSet: how many of its pods were healthy when this run began. */
  readonly healthyBefore: ReadonlyMap<string, number>;
  /** When the replacement of a moved pod last became Ready. */
  readonly recoveredAt: number;
  /** The moves whose workloads may be short of pods, so that a decision need not look at all the others. */
  pendingMoves(): Iterable<PodMove>;
}

export interface Snapshot {
  readonly now: number;
  readonly cluster: ClusterView;
  readonly apiVersion: string;
  /** Who runs the engine, for the history. */
  readonly runner?: string | undefined;
  readonly cloud: CloudView;
  /** By pool, once a control plane's etcd has been read. */
  readonly etcd: ReadonlyMap<string, EtcdReading>;
  readonly journals: ReadonlyMap<string, Journal>;
  readonly rollouts: readonly RolloutState[];
  readonly expectations: Expectations;
  /** By pool. */
  readonly commands: ReadonlyMap<string, ControlCommand>;
  /** This many new nodes had passed their checks when the taints last had to be relaxed to PreferNoSchedule. */
  readonly taintsRelaxedAtCount: number | undefined;
}
